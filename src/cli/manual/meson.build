manual_files = custom_target(
  'manual_files',
  input: ['berth.bash', 'berth.fish', 'berth.man', 'berth.zsh'],
  output: 'manual_files.c',
  command: [embed, 'manual_files', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
cli_sources += [files('command.c', 'complete.c', 'page.c'), manual_files]
