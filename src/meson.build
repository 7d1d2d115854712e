private_headers = include_directories('.')
# Increases when a public struct changes its size.
abi_version = 1

openblas = dependency('openblas', version: '>=0.3.21')
# Some builds of OpenBLAS hold LAPACKE; Debian's does not.
lapacke = cc.has_function('LAPACKE_dposv_work', dependencies: openblas) ? [] : dependency('lapacke')
numerics = [openblas, lapacke, dependency('threads'), dependency('dl'), cc.find_library('m')]

meson.get_compiler('cpp').has_header('fast_float/fast_float.h', required: true)
utf8proc = dependency('libutf8proc')
file_formats = [
  dependency('iconv'),
  dependency('jansson'),
  # Its pkg-config file would make a static link need the headers of every codec.
  cc.find_library('archive', has_headers: 'archive.h'),
  dependency('libdeflate'),
  dependency('zlib'),
]

# The layers, from the bottom up. Each includes only those before it.
library_sources = files('core.c')
subdir('util')
subdir('runtime')
subdir('kernel')
subdir('linalg')
subdir('device')
subdir('data')
subdir('io')
subdir('pass')
subdir('summary')
subdir('model')
subdir('solve')
subdir('serialize')
subdir('online')
subdir('fit')

libpurelin = both_libraries(
  'purelin',
  util_sources,
  library_sources,
  device_sources,
  c_args: '-DPURELIN_VERSION="@0@"'.format(meson.project_version()),
  link_whole: kernels,
  include_directories: [public_headers, private_headers],
  dependencies: [numerics, cuda, utf8proc, file_formats],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: abi_version,
  install: true,
)
purelin_dep = declare_dependency(include_directories: public_headers, link_with: libpurelin)
# The command, the tests and the benchmarks carry the library inside them.
purelin_static_dep = declare_dependency(
  include_directories: [public_headers, private_headers],
  link_with: libpurelin.get_static_lib(),
  dependencies: numerics,
)
meson.override_dependency('purelin', purelin_dep)

install_headers('../include/purelin.h', '../include/purelin_table.h')
import('pkgconfig').generate(
  libpurelin,
  description: 'Trains single-layer linear networks',
  libraries_private: '-lstdc++',
)

# A parent project builds only the library.
if meson.is_subproject()
  subdir_done()
endif
subdir('cli')
subdir('mpi')
subdir('python')
