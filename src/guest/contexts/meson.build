guest_sources += files('idle.c', 'operation.c', 'table.c')
