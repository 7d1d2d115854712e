library_sources += files(
  'design.c',
  'gradient.c',
  'normal_equations.c',
  'probe.c',
  'refinement.c',
  'row_store.c',
  'sparse_fit.c',
)
