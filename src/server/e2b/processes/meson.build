e2b_sources += files('events.c', 'exchange.c', 'face.c', 'request.c')
