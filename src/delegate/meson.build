delegate_sources = files('pending.c')
subdir('models')
delegate_lib = static_library('delegate', delegate_sources, dependencies: tools_dep)
delegate_dep = declare_dependency(link_with: delegate_lib, dependencies: tools_dep)
