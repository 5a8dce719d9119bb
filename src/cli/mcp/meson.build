cli_sources += files(
  'command.c', 'forward.c', 'gate.c', 'ignore.c', 'lines.c', 'link.c', 'message.c', 'project.c',
  'record.c', 'relay.c', 'repository.c', 'summary.c', 'survey.c', 'transfer.c',
)
cli_sources += custom_target(
  'project_tools',
  input: ['copy_in.json', 'copy_out.json'],
  output: 'project_tools.c',
  command: [embed, 'project_tools', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
