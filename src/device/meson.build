cuda = dependency('cuda', modules: ['cudart', 'cublas', 'cusolver'], required: get_option('cuda'))
device_sources = files('cpu.c') + (cuda.found() ? files('cuda.c', 'ring.c') : files('no_cuda.c'))
