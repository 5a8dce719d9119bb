session_lib = static_library(
  'session',
  'calls.c', 'homes.c', 'ledger.c', 'live.c', 'network.c', 'reaper.c', 'sessions.c', 'turn.c',
  dependencies: [replica_dep, sandbox_dep],
)
session_dep = declare_dependency(link_with: session_lib, dependencies: [replica_dep, sandbox_dep])
