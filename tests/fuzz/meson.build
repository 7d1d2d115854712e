# scripts/fuzz builds and runs these.
if cc.get_id() != 'clang' or get_option('b_sanitize') == 'none'
  subdir_done()
endif

targets = {
  'columns': [],
  'csv': 'tables.c',
  'svmlight': 'tables.c',
  'npy': 'tables.c',
  'model': 'saved_files.c',
  'summary': 'saved_files.c',
}
programs = [
  executable('seeds', 'seeds.c', dependencies: [jobs, purelin_static_dep], build_by_default: false),
]
foreach name, helper : targets
  programs += executable(
    name,
    [name + '.c', helper],
    link_args: '-fsanitize=fuzzer',
    link_language: 'cpp',
    dependencies: [purelin_static_dep],
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', programs)
