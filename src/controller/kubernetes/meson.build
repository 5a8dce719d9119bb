controller_sources += files('api.c', 'backend.c', 'pod_spec.c', 'pod_state.c')
controller_sources += custom_target(
  'pod_template',
  input: 'pod.json',
  output: 'pod_template.c',
  command: [embed, 'pod_template', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
