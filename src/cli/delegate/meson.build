cli_sources += files('command.c', 'traces.c')
