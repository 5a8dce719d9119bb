e2b_sources += files('face.c', 'headers.c', 'link.c')
