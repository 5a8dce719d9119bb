tools_sources += files(
  'catalog.c', 'config.c', 'config_text.c', 'http.c', 'http_headers.c', 'launcher.c', 'peer.c',
  'rpc.c', 'secrets.c', 'server.c', 'stdio.c', 'upstream.c',
)
