auth_lib = static_library('auth', 'key.c', dependencies: base_dep)
auth_dep = declare_dependency(link_with: auth_lib, dependencies: base_dep)
