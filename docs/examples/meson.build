project('examples', 'c', 'cpp', default_options: ['buildtype=release'])

# The installed library, or else the sources in subprojects/purelin.
purelin = dependency('purelin')

foreach source : ['batches.c', 'one_call.c', 'streaming.c', 'row_source.c', 'from_csv.c', 'from_cpp.cpp']
  executable(source.split('.')[0], source, dependencies: purelin)
endforeach
