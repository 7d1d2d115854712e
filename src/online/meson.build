library_sources += files(
  'epoch.c',
  'filter.c',
  'learner.c',
  'options.c',
  'reduced_problem.c',
  'train.c',
)
