e2b_sources += files(
  'download.c', 'face.c', 'filesystem.c', 'gzip.c', 'multipart.c', 'path.c', 'range.c',
  'signature.c', 'upload.c',
)
e2b_deps += dependency('zlib')
