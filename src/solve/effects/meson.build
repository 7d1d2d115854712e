library_sources += files('effects.c', 'eliminate.c', 'level_norm.c', 'listed_effects.c', 'null_space.c')
