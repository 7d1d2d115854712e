# The build directory holds a whole package: put its src/python on PYTHONPATH.
shared_module(
  '_core',
  extension_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: '-DPy_LIMITED_API=0x030b0000',
  link_args: '-Wl,--exclude-libs,ALL',
  include_directories: [public_headers, private_headers],
  link_with: libpurelin.get_static_lib(),
  dependencies: [numerics, python_headers.partial_dependency(compile_args: true, includes: true)],
  gnu_symbol_visibility: 'hidden',
  install: python_option.enabled(),
  install_dir: python.get_install_dir(subdir: 'purelin'),
  install_tag: 'python-runtime',
)

package = [
  '__init__.py',
  '_columns.py',
  '_core.pyi',
  '_data.py',
  '_deferred.py',
  '_estimator.py',
  '_filter.py',
  '_labels.py',
  '_load.py',
  '_model.py',
  '_summary.py',
  'dask.py',
  'py.typed',
  'sklearn.py',
]
foreach file : package
  import('fs').copyfile(file)
endforeach
if python_option.enabled()
  python.install_sources(package, subdir: 'purelin')
endif
