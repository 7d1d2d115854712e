test_table = executable(
  'test_table',
  'test_table.c',
  dependencies: [purelin_static_dep, cmocka],
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc',
)
test('table', test_table, suite: 'threads')
test('table with the scalar tokenizer', test_table, env: {'PURELIN_KERNEL': 'baseline'})
