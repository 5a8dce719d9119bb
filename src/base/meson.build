base_lib = static_library(
  'base',
  'base64.c', 'buf.c', 'clock.c', 'creds.c', 'cursor.c', 'error.c', 'io.c', 'json.c',
  'json_scan.c', 'json_write.c', 'list.c', 'log.c', 'log_sink.c', 'packet.c', 'percent.c',
  'periodic.c', 'random.c', 'settings.c', 'settings_help.c', 'settings_table.c', 'socket.c',
  'thread.c', 'timestamp.c', 'utf8.c', 'variables.c', 'walk.c',
  include_directories: include_root,
  dependencies: [crypto, jansson, threads],
)
base_dep = declare_dependency(
  link_with: base_lib,
  include_directories: include_root,
  dependencies: [crypto, jansson, threads],
)
