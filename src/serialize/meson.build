library_sources += files(
  'file.c',
  'level_sums_file.c',
  'model_file.c',
  'summary_file.c',
)
