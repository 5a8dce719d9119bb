blob_scripts = custom_target(
  'blob_scripts',
  input: 'list.lua',
  output: 'blob_scripts.c',
  command: [embed, 'blob_scripts', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
blobs_sources = files(
  'blobs.c', 'file.c', 'sweep.c', 'valkey.c',
  's3/client.c', 's3/credentials.c', 's3/objects.c', 's3/reply.c', 's3/sources.c',
) + [blob_scripts]
blobs_deps = [http_dep, valkey_dep]
