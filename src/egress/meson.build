egress_deps = [http_dep, wire_dep]
egress_lib = static_library(
  'egress',
  'address.c', 'connection.c', 'egress.c', 'forward.c', 'outlet.c', 'policy.c', 'reach.c',
  'request.c', 'resolve.c', 'rules.c',
  dependencies: egress_deps,
)
egress_dep = declare_dependency(link_with: egress_lib, dependencies: egress_deps)
