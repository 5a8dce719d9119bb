# Migrations are applied in the order of this list.
sql_files = custom_target(
  'sql_files',
  input: [
    'sql/001_initial.sql', 'sql/002_rentals.sql', 'sql/003_ledger.sql', 'sql/004_plugins.sql',
    'sql/connect.sql', 'sql/queries.sql', 'sql/shrink.sql',
  ],
  output: 'sql_files.c',
  command: [embed, 'sql_files', '@OUTPUT@', meson.current_source_dir() / 'sql', '@INPUT@'],
)
store_lib = static_library(
  'store',
  'blobs.c', 'chunks.c', 'db.c', 'keys.c', 'ledger.c', 'plugins.c', 'rentals.c', 'sandboxes.c',
  'sessions.c', sql_files,
  dependencies: [wire_dep, sqlite],
)
store_dep = declare_dependency(link_with: store_lib, dependencies: [wire_dep, sqlite])
