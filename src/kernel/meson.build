instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512vl', '-mavx512bw', '-mavx512dq', '-mfma'],
  }
endif

kernel_sources = files(
  'cholesky.c',
  'dense_rows.c',
  'leverage.c',
  'microkernels.c',
  'multiply.c',
  'multiply_int16.c',
  'pack.c',
  'products.c',
  'products_few_columns.c',
  'products_few_inputs.c',
  'products_low_precision.c',
  'products_many_outputs.c',
  'residuals.c',
  'residuals_float64.c',
  'rules.c',
  'scatter.c',
  'table.c',
  'triangular.c',
)

kernels = []
foreach name, flags : instruction_sets
  kernels += static_library(
    'kernel_' + name,
    kernel_sources,
    c_args: flags + ['-DINSTRUCTION_SET=' + name],
    include_directories: [public_headers, private_headers],
    gnu_symbol_visibility: 'hidden',
    pic: true,
  )
endforeach
library_sources += files('dispatch.c')
