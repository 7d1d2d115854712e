library_sources += files(
  'cluster.c',
  'reader.c',
  'reducer.c',
  'scan.c',
  'sums.c',
)
