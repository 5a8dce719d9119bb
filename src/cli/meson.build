cli_lib = static_library(
  'cli',
  'command.c', 'connection.c', 'doctor.c', 'embedded.c', 'run.c', 'run_files.c', 'run_request.c',
  'serve.c', 'settings.c', 'source.c', 'status.c',
  dependencies: server_dep,
)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: server_dep)
