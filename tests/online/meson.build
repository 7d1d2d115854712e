foreach name : ['rules', 'filter']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    'reference.c',
    include_directories: '../library',
    link_with: test_support,
    dependencies: [cmocka, purelin_static_dep],
  )
  test(name, program, suite: 'threads', timeout: 300)
  foreach kernel : ['avx2', 'baseline']
    test(name + '_' + kernel, program, env: {'PURELIN_KERNEL': kernel}, timeout: 300)
  endforeach
endforeach

test(
  'rules_allocation_failure',
  executable(
    'test_rules_allocation_failure',
    'test_allocation_failure.c',
    include_directories: '../library',
    link_with: test_support,
    link_args: '-Wl,--wrap=malloc,--wrap=calloc',
    dependencies: [cmocka, purelin_static_dep],
  ),
)
