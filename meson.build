project(
  'purelin',
  'c',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.13',
  # The second standards only let an older compiler reach the version check below.
  default_options: ['c_std=c23,c11', 'cpp_std=c++23,c++11', 'buildtype=release', 'warning_level=2'],
)

# Clang serves the sanitizers, the fuzzers and the lint.
min_versions = {'gcc': '16', 'clang': '22'}
foreach language : ['c', 'cpp']
  compiler = meson.get_compiler(language)
  if not compiler.version().version_compare('>=' + min_versions.get(compiler.get_id(), '999'))
    error(
      'purelin needs GCC 16 or later, but "@0@" is @1@ @2@.'.format(
        ' '.join(compiler.cmd_array()),
        compiler.get_id(),
        compiler.version(),
      ),
      'Install GCC 16, and select it with CC=gcc-16 CXX=g++-16.',
    )
  endif
endforeach

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wvla',
  # Double-double arithmetic needs each operation rounded as written.
  '-ffp-contract=off',
  '-fno-math-errno',
  # The `omp simd` pragmas alone, which need no OpenMP runtime.
  '-fopenmp-simd',
  language: ['c', 'cpp'],
)

if get_option('b_sanitize').contains('address')
  add_project_arguments('-DPL_SANITIZED', language: 'c')
endif

public_headers = include_directories('include')

subdir('src')
if meson.is_subproject()
  subdir_done()
endif
executable('purelin', 'src/cli/main.c', dependencies: cli_dep, install: true, install_tag: 'bin')
if mpi.found()
  executable(
    'purelin-mpi',
    ['src/mpi/main.c', mpi_sources],
    dependencies: [cli_dep, mpi],
    install: true,
    install_tag: 'bin',
  )
endif
install_man('docs/purelin.1')
if get_option('bench').disable_auto_if(meson.is_subproject()).allowed()
  subdir('bench')
endif
if get_option('tests').allowed()
  subdir('tests')
endif
