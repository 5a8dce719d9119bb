supervise_script = custom_target(
  'supervise_script',
  input: 'e2b/supervise.sh',
  output: 'supervise_script.c',
  command: [embed, 'supervise_script', '@OUTPUT@', '.', '@INPUT@'],
)
remote_sources = files(
  'e2b/address.c', 'e2b/call.c', 'e2b/control.c', 'e2b/files.c', 'e2b/gather.c',
  'e2b/listing.c', 'e2b/output.c', 'e2b/process.c', 'e2b/python.c', 'e2b/run.c',
) + supervise_script
sandbox_deps = [egress_dep, http_dep, pool_dep, store_dep, zstd, dependency('libarchive')]
sandbox_lib = static_library(
  'sandbox',
  'apply.c', 'attachments.c', 'backend.c', 'chunk_store.c', 'commit.c', 'execute.c', 'export.c',
  'files.c', 'held.c', 'lifecycle.c', 'listing.c', 'manager.c', 'network.c', 'path.c', 'reader.c',
  'request.c', 'restore.c', 'run.c', 'stored.c', 'takeover.c', 'template.c', 'terminal.c',
  'terminal_bridge.c', 'text_stream.c', 'transfer.c', remote_sources,
  dependencies: sandbox_deps,
)
sandbox_dep = declare_dependency(link_with: sandbox_lib, dependencies: sandbox_deps)
