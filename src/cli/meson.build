cli_sources = []
cli_deps = [server_dep]
subdir('backup')
subdir('delegate')
subdir('manual')
subdir('mcp')
subdir('plugin')
subdir('template')
cli_lib = static_library(
  'cli',
  cli_sources,
  'command.c', 'connection.c', 'console.c', 'controller.c', 'cp.c', 'cp_in.c', 'cp_out.c',
  'daemon.c', 'doctor.c', 'draft.c',
  'embedded.c', 'interrupt.c', 'key.c', 'ls.c', 'output.c', 'progress.c', 'reap.c', 'remote.c',
  'rm.c', 'run.c', 'run_files.c', 'run_request.c', 'serve.c', 'settings.c', 'shell.c', 'source.c',
  'status.c',
  dependencies: cli_deps,
)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: cli_deps)
