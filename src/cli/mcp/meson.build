cli_sources += files('command.c', 'forward.c', 'lines.c', 'link.c', 'message.c', 'project.c', 'relay.c')
