# Loaded by native.py. It uses libpurelin as any program would: shared, through its one header.
shared_module(
  'bench',
  files('c/bare.c', 'c/job.c', 'c/library.c', 'c/limits.c', 'c/textbook.c'),
  dependencies: [purelin_dep, numerics],
)
