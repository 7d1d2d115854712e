library_sources += files(
  'about.c',
  'cluster.c',
  'driver.c',
  'elimination.c',
  'kept_summary.c',
  'plan.c',
  'report.c',
  'row_checks.c',
  'solvers.c',
)
