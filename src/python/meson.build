# Unless asked for, the package is built where Python's headers exist, but not installed.
python_option = get_option('python')
python = import('python').find_installation(required: python_option, pure: false)
if not python.found()
  subdir_done()
endif
python_headers = python.dependency(version: '>=3.11', required: python_option)
if not python_headers.found()
  subdir_done()
endif

extension_sources = files(
  'call.c',
  'cluster.c',
  'data.c',
  'filter.c',
  'handles.c',
  'levels.c',
  'module.c',
  'options.c',
  'predict.c',
  'report.c',
  'schema.c',
  'train.c',
)

subdir('purelin')
