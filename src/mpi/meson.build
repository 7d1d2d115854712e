mpi = dependency(
  'mpi',
  language: 'c',
  include_type: 'system',
  required: get_option('mpi').disable_auto_if(meson.is_subproject()),
)
if not mpi.found()
  subdir_done()
endif

mpi_sources = files('fit.c', 'transport.c')

libpurelin_mpi = shared_library(
  'purelin-mpi',
  mpi_sources,
  '../util/error.c', # libpurelin does not export it
  include_directories: private_headers,
  dependencies: [purelin_dep, mpi, utf8proc],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: abi_version,
  install: true,
)
purelin_mpi_dep = declare_dependency(link_with: libpurelin_mpi, dependencies: [purelin_dep, mpi])
meson.override_dependency('purelin-mpi', purelin_mpi_dep)

install_headers('../../include/purelin_mpi.h')
import('pkgconfig').generate(
  libpurelin_mpi,
  description: 'Trains purelin on the ranks of an MPI job; compile with mpicc',
  requires: 'purelin',
)
