http_lib = static_library(
  'http',
  'client.c', 'connect.c', 'listen.c', 'reply.c', 'request.c', 'route.c', 'server.c', 'stream.c',
  dependencies: [base_dep, curl, microhttpd],
)
http_dep = declare_dependency(link_with: http_lib, dependencies: [base_dep, curl, microhttpd])
