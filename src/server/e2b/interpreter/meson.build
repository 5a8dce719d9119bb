e2b_sources += files('contexts.c', 'execute.c', 'face.c', 'lines.c')
