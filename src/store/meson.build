# Migrations are applied in the order of this list.
sql_files = custom_target(
  'sql_files',
  input: [
    'sql/001_initial.sql', 'sql/002_rentals.sql', 'sql/003_ledger.sql', 'sql/004_plugins.sql',
    'sql/005_replicas.sql', 'sql/connect.sql', 'sql/queries.sql', 'sql/shrink.sql',
  ],
  output: 'sql_files.c',
  command: [embed, 'sql_files', '@OUTPUT@', meson.current_source_dir() / 'sql', '@INPUT@'],
)
subdir('blobs')
store_deps = [wire_dep, sqlite, blobs_deps]
store_lib = static_library(
  'store',
  blobs_sources, 'chunks.c', 'db.c', 'keys.c', 'ledger.c', 'plugins.c', 'rentals.c', 'sandboxes.c',
  'replicas.c', 'sessions.c', sql_files,
  dependencies: store_deps,
)
store_dep = declare_dependency(link_with: store_lib, dependencies: store_deps)
