tools_sources += files('pending.c')
