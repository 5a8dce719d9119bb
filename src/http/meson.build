http_lib = static_library(
  'http',
  'certificate.c', 'client.c', 'connect.c', 'forward.c', 'journal.c', 'listen.c', 'lobby.c',
  'relay.c', 'reply.c', 'request.c', 'roster.c', 'route.c', 'server.c', 'sse.c', 'stream.c',
  'syntax.c', 'tls.c', 'url.c',
  dependencies: [base_dep, crypto, curl, microhttpd, ssl],
)
http_dep = declare_dependency(
  link_with: http_lib,
  dependencies: [base_dep, crypto, curl, microhttpd, ssl],
)
