jobs = declare_dependency(sources: 'jobs.c', include_directories: '.')

wrapped = {
  'allocations': ['malloc', 'calloc', 'realloc', 'reallocarray', 'free', 'json_loadb'],
  'limits': ['fopen64'],
}
sources = {'allocations': ['assert_model.c', 'failing_allocator.c'], 'files': ['assert_model.c'], 'limits': []}
foreach name, helpers : sources
  link_args = []
  foreach symbol : wrapped.get(name, [])
    link_args += '-Wl,--wrap=' + symbol
  endforeach
  program = executable(
    'test_' + name,
    ['test_@0@.c'.format(name), helpers],
    include_directories: '../library',
    link_with: test_support,
    link_args: link_args,
    dependencies: [cmocka, jobs, purelin_static_dep, dependency('jansson')],
  )
  test(name, program, timeout: 300)
endforeach
