library_sources += files(
  'accumulate.c',
  'align.c',
  'coding.c',
  'factored.c',
  'fingerprint.c',
  'gram.c',
  'moments.c',
  'products.c',
  'rounding.c',
  'row_buffer.c',
  'select.c',
  'shards.c',
  'sparse_products.c',
  'summarize.c',
  'summary.c',
)
subdir('scattered')
