auth_lib = static_library('auth', 'identity.c', 'key.c', dependencies: store_dep)
auth_dep = declare_dependency(link_with: auth_lib, dependencies: store_dep)
