# Migrations are applied in the order of this list.
sql_files = custom_target(
  'sql_files',
  input: [
    'queries.sql',
    'sqlite/001_initial.sql', 'sqlite/002_rentals.sql', 'sqlite/003_ledger.sql',
    'sqlite/004_plugins.sql', 'sqlite/005_replicas.sql', 'sqlite/006_templates.sql',
    'sqlite/007_borrowers.sql',
    'sqlite/connect.sql', 'sqlite/queries.sql', 'sqlite/shrink.sql',
    'sqlite/backup.sql',
    'postgres/001_initial.sql', 'postgres/002_templates.sql',
    'postgres/connect.sql', 'postgres/migrate.sql',
    'postgres/queries.sql',
  ],
  output: 'sql_files.c',
  command: [embed, 'sql_files', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
subdir('blobs')
store_deps = [wire_dep, sqlite, dependency('libpq', version: '>= 14'), blobs_deps]
store_lib = static_library(
  'store',
  blobs_sources, 'chunks.c', 'collect.c', 'db.c', 'documents.c', 'keys.c', 'ledger.c', 'plugins.c',
  'rentals.c', 'replicas.c', 'sandboxes.c', 'sessions.c', 'postgres/connection.c',
  'postgres/driver.c', 'sqlite/driver.c', 'sqlite/file.c', 'backup.c', sql_files,
  dependencies: store_deps,
)
store_dep = declare_dependency(link_with: store_lib, dependencies: store_deps)
