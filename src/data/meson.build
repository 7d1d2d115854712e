library_sources += files(
  'cell.c',
  'cell_errors.c',
  'column_names.c',
  'delay_buffer.c',
  'encoder.c',
  'expansion.c',
  'level_codes.c',
  'levels.c',
  'memory_source.c',
  'numbered.c',
  'schema.c',
)
