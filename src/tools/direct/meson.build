tools_sources += files('cell.c', 'code.c', 'files.c', 'model_text.c', 'relay.c', 'report.c')
