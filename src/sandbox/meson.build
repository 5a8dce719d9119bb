sandbox_lib = static_library(
  'sandbox',
  'execute.c', 'files.c', 'path.c', 'request.c', 'run.c', 'text_stream.c',
  dependencies: pool_dep,
)
sandbox_dep = declare_dependency(link_with: sandbox_lib, dependencies: pool_dep)
