cli_sources += files('commands.c', 'pack.c', 'unpack.c')
cli_deps += template_dep
