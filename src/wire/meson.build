revision = custom_target(
  'revision',
  output: 'revision.h',
  depfile: 'revision.d',
  command: [find_program('../../scripts/revision.py'), '@OUTPUT@', '@DEPFILE@', meson.current_source_dir()],
)
wire_lib = static_library(
  'wire',
  'channel.c', 'chunk.c', 'dial.c', 'door.c', 'frame.c', 'manifest.c', 'messages.c', 'reset.c',
  'stream.c', revision,
  dependencies: base_dep,
)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: base_dep)
