library_sources += files(
  'components.c',
  'deflation.c',
  'iterative_core.c',
  'level_residual.c',
  'level_solver.c',
  'schur_matrix.c',
  'schur_operator.c',
  'schur_products.c',
  'sparse_ldl.c',
)
