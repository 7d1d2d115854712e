test(
  'shards',
  executable('test_shards', 'test_shards.c', dependencies: [purelin_dep, cmocka]),
  suite: 'threads',
)
test(
  'parts',
  executable('test_parts', 'test_parts.c', dependencies: [purelin_static_dep, cmocka]),
  suite: 'threads',
)

# test_mpi.py starts the checks under mpirun. The example is here for the lint, which needs its flags.
if mpi.found()
  executable('ranks', '../../docs/examples/ranks.c', dependencies: purelin_mpi_dep)
  executable(
    'check_ranks',
    ['check_ranks.c', mpi_sources],
    c_args: '-DPL_MAX_MESSAGE_BYTES=100', # splits every message, as happens above 2 GB
    link_args: '-Wl,--wrap=purelin_pass_run',
    dependencies: [purelin_static_dep, mpi],
  )
  executable(
    'check_long_messages',
    ['check_long_messages.c', mpi_sources],
    dependencies: [purelin_static_dep, mpi],
  )
endif
