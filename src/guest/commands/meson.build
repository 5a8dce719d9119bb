guest_sources += files('input.c', 'listen.c', 'operation.c', 'pump.c', 'start.c', 'table.c')
