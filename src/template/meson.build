template_lib = static_library('template', 'store.c', 'template.c', dependencies: base_dep)
template_dep = declare_dependency(link_with: template_lib, dependencies: base_dep)
