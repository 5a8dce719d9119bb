replica_deps = [auth_dep, http_dep, store_dep]
replica_lib = static_library(
  'replica',
  'dispatch.c', 'homes.c', 'keeper.c', 'presence.c', 'traits.c',
  dependencies: replica_deps,
)
replica_dep = declare_dependency(link_with: replica_lib, dependencies: replica_deps)
