guest_sources += files('operation.c')
