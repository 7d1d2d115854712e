test_support = static_library(
  'test_support',
  ['level_design.c', 'support.c'],
  dependencies: [cmocka, purelin_static_dep],
)

wrapped = {
  'threads': ['pthread_create'],
  'recipe': ['cblas_dsyrk', 'cblas_dgemv', 'cblas_dgemm', 'LAPACKE_dposv_work'],
}
foreach name : ['algebra', 'answers', 'batches', 'kernels', 'levels', 'recipe', 'rows', 'threads']
  link_args = []
  foreach symbol : wrapped.get(name, [])
    link_args += '-Wl,--wrap=' + symbol
  endforeach
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    link_with: test_support,
    link_args: link_args,
    dependencies: [cmocka, purelin_static_dep],
  )
  # The baseline kernel leaves all but the smallest systems to DPOSV, so that its calls can be counted.
  test(
    name,
    program,
    env: name == 'recipe' ? {'PURELIN_KERNEL': 'baseline'} : {},
    suite: name == 'recipe' ? [] : 'threads',
    timeout: 300,
  )
  if name == 'answers'
    foreach kernel : ['avx2', 'baseline']
      test(name + '_' + kernel, program, env: {'PURELIN_KERNEL': kernel}, timeout: 300)
    endforeach
  endif
endforeach
