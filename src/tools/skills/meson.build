skill_stage = custom_target(
  'skill_stage',
  input: 'stage.py',
  output: 'skill_stage.c',
  command: [embed, 'skill_stage', '@OUTPUT@', '.', '@INPUT@'],
)
tools_sources += files(
  'describe.c', 'front_matter.c', 'package.c', 'plugin_json.c', 'plugins.c', 'run_script.c',
  'skill.c', 'skill_file.c', 'skills.c', 'stage.c', 'template.c',
)
tools_sources += skill_stage
tools_deps += dependency('yaml-0.1')
