util_sources = files(
  'arena.c',
  'atomic_file.c',
  'buffer.c',
  'error.c',
  'hash_map.c',
  'limits.c',
  'matrix.c',
  'norm.c',
  'number.cpp',
  'string_view.c',
  'unicode.c',
)
