tools_sources += files(
  'change.c', 'edit.c', 'patch.c', 'plan.c', 'read.c', 'recover.c', 'registers.c', 'replace.c',
  'rows.c', 'splice.c', 'state.c', 'text.c', 'vault.c',
)
tools_deps += [dependency('libxxhash', version: '>= 0.8'), zstd]
