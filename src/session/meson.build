session_lib = static_library(
  'session',
  'calls.c', 'ledger.c', 'live.c', 'reaper.c', 'sessions.c', 'turn.c',
  dependencies: sandbox_dep,
)
session_dep = declare_dependency(link_with: session_lib, dependencies: sandbox_dep)
