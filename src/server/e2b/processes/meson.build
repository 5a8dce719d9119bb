e2b_sources += files('face.c')
