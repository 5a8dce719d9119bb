tools_sources = files('mcp_wire.c', 'memory.c', 'scope.c', 'table.c')
tools_deps = [http_dep, session_dep]
subdir('direct')
subdir('editing')
subdir('results')
subdir('skills')
subdir('upstream')

definitions = []
foreach name : [
  'edit_workspace', 'list_files', 'read_file', 'read_workspace', 'run_code', 'run_python',
  'run_script', 'write_file',
]
  definitions += 'definitions' / name + '.json'
endforeach
tool_definitions = custom_target(
  'tool_definitions',
  input: definitions,
  output: 'tool_definitions.c',
  command: [
    embed, 'tool_definitions', '@OUTPUT@', meson.current_source_dir() / 'definitions', '@INPUT@',
  ],
)
tools_lib = static_library('tools', tools_sources, tool_definitions, dependencies: tools_deps)
tools_dep = declare_dependency(link_with: tools_lib, dependencies: tools_deps)
