library_sources += files(
  'conjugate_gradients.c',
  'graded_qr.c',
  'triangular.c',
)
subdir('levels')
