wire_lib = static_library(
  'wire',
  'channel.c', 'chunk.c', 'dial.c', 'frame.c', 'manifest.c', 'messages.c', 'stream.c',
  dependencies: base_dep,
)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: base_dep)
