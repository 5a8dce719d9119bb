openapi_file = custom_target(
  'openapi_file',
  input: 'api/openapi.json',
  output: 'openapi_file.c',
  command: [embed, 'openapi_file', '@OUTPUT@', '.', '@INPUT@'],
)
subdir('admin')
subdir('e2b')
subdir('mcp')
server_deps = [auth_dep, http_dep, session_dep, rental_dep, delegate_dep, e2b_deps]
server_lib = static_library(
  'server',
  'actions.c',
  'api/access.c', 'api/files.c', 'api/keys.c', 'api/plugins.c', 'api/pool.c', 'api/routes.c',
  'api/run.c', 'api/sessions.c', 'api/templates.c',
  'api/terminal.c', 'api/tools.c', mcp_sources, 'service.c', 'state_dir.c', 'state_service.c',
  openapi_file, e2b_sources, admin_sources,
  dependencies: server_deps,
)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)
