library_sources += files(
  'combine.c',
  'cross_table.c',
  'exact_gram.c',
  'layout.c',
  'level_sums.c',
  'scattered.c',
)
