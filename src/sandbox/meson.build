sandbox_deps = [pool_dep, store_dep, zstd]
sandbox_lib = static_library(
  'sandbox',
  'attachments.c', 'chunk_store.c', 'commit.c', 'execute.c', 'files.c', 'held.c', 'lifecycle.c',
  'listing.c', 'manager.c', 'path.c', 'request.c', 'restore.c', 'run.c', 'stored.c', 'template.c', 'terminal.c',
  'text_stream.c',
  dependencies: sandbox_deps,
)
sandbox_dep = declare_dependency(link_with: sandbox_lib, dependencies: sandbox_deps)
