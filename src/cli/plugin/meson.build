cli_sources += files('archive.c', 'gather.c', 'plugin.c')
cli_deps += dependency('libarchive')
