tools_sources += files('cell.c', 'files.c', 'model_text.c', 'relay.c', 'report.c')
