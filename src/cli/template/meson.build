cli_sources += files(
  'bundle.c', 'choice.c', 'command.c', 'confine.c', 'create.c', 'layer.c', 'listing.c', 'making.c',
  'seal.c', 'survey.c', 'tar.c', 'unpackers.c', 'workdir.c',
)
cli_sources += custom_target(
  'install_script',
  input: 'install.sh',
  output: 'install_script.c',
  command: [embed, 'install_script', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
cli_deps += [dependency('libarchive'), jail_dep, template_dep]
