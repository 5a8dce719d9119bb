cli_sources += files('pending.c')
