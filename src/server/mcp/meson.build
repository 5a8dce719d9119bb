mcp_texts = custom_target(
  'mcp_texts',
  input: 'instructions.txt',
  output: 'mcp_texts.c',
  command: [embed, 'mcp_texts', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
mcp_sources = [
  files(
    'completion.c', 'face.c', 'guard.c', 'methods.c', 'prompts.c', 'resources.c', 'revision.c',
    'rpc.c', 'tools.c', 'workspace.c',
  ),
  mcp_texts,
]
