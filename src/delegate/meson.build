delegate_sources = files(
  'alarm.c', 'answer.c', 'binding.c', 'budget.c', 'delegate.c', 'discovery.c', 'history.c', 'kit.c',
  'loop.c', 'repeats.c', 'trace.c', 'wording.c',
)
subdir('models')

wording = []
foreach name : [
  'advice', 'call_cut', 'digest', 'last_call', 'no_scripts', 'repeats', 'reply_cut', 'reply_empty',
  'system', 'system_bound', 'system_fleeting', 'system_search', 'system_skills', 'wrap_up',
]
  wording += 'prompts' / name + '.txt'
endforeach
foreach name : [
  'call_tool', 'delegate', 'find_skills', 'find_tools', 'load_skill', 'preview_file', 'run_bash',
  'run_python',
]
  wording += 'tools' / name + '.json'
endforeach
delegate_sources += custom_target(
  'delegate_wording',
  input: wording,
  output: 'delegate_wording.c',
  command: [embed, 'delegate_wording', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
delegate_lib = static_library('delegate', delegate_sources, dependencies: tools_dep)
delegate_dep = declare_dependency(link_with: delegate_lib, dependencies: tools_dep)
