# Python loads this one, and cannot load a sanitizer's runtime with it.
zygote_loop = shared_module(
  'zygote_loop',
  'zygote_loop.c', 'zygote_image.c', '../guest/workload.c', '../base/buf.c', '../base/clock.c', '../base/creds.c',
  '../base/error.c', '../base/io.c', '../base/packet.c',
  name_prefix: '',
  include_directories: include_root,
  dependencies: jansson.partial_dependency(compile_args: true),
  gnu_symbol_visibility: 'hidden',
  c_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)
guest_program = custom_target(
  'guest_program',
  input: guest,
  output: 'guest_program.c',
  command: [embed, 'guest_program', '@OUTPUT@', '.', '@INPUT@'],
)
kernel_files = custom_target(
  'kernel_files',
  input: [kernel_sources, zygote_loop],
  output: 'kernel_files.c',
  command: [embed, 'kernel_files', '@OUTPUT@', meson.project_source_root() / 'kernels', '@INPUT@'],
)
controller_deps = [http_dep, jail_dep, template_dep, wire_dep]
controller_sources = []
subdir('kubernetes')
controller_lib = static_library(
  'controller',
  controller_sources,
  'api.c', 'carry.c', 'catalog.c', 'child.c', 'client.c', 'front.c', 'front_client.c', 'gate.c', 'launch.c',
  'local.c', 'local_backend.c', 'nursery.c', 'recipe.c', 'server.c', 'shared.c', 'zygote.c', guest_program, kernel_files,
  c_args: guest_is_static or get_option('b_sanitize') != 'none' ? [] : '-DGUEST_NEEDS_LIBRARIES',
  dependencies: controller_deps,
)
controller_dep = declare_dependency(link_with: controller_lib, dependencies: controller_deps)
