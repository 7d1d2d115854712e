library_sources += files(
  'blas.c',
  'progress.c',
  'thread_pool.c',
  'threads.c',
)
