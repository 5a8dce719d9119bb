tools_sources += files(
  'answer.c', 'deliver.c', 'delimited.c', 'excerpt.c', 'loader.c', 'preview.c', 'receipt.c', 'shape.c',
  'spill.c',
)
tools_sources += custom_target(
  'result_loaders',
  input: 'loaders.json',
  output: 'result_loaders.c',
  command: [embed, 'result_loaders', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
