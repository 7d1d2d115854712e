cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('scale')
subdir('io')
subdir('library')
subdir('online')
subdir('faults')
subdir('hosts')
subdir('interfaces')
subdir('fuzz')
