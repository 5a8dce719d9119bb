pool_scripts = custom_target(
  'pool_scripts',
  input: 'shared/swap.lua',
  output: 'pool_scripts.c',
  command: [embed, 'pool_scripts', '@OUTPUT@', meson.current_source_dir(), '@INPUT@'],
)
pool_sources = files(
  'admin.c',
  'balance.c',
  'crew.c',
  'diagnosis.c',
  'inventory.c',
  'jobs.c',
  'lease.c',
  'link.c',
  'machine.c',
  'meter.c',
  'metrics.c',
  'parked.c',
  'policy.c',
  'pool.c',
  'presence.c',
  'queue.c',
  'refusal.c',
  'report.c',
  'shared/courier.c',
  'shared/news.c',
  'shared/round.c',
  'shared/state.c',
  'shared/swap.c',
  'shared/trust.c',
  'templates.c',
  'workers.c',
)
pool_deps = [controller_dep, store_dep, valkey_dep]
pool_lib = static_library('pool', pool_sources, pool_scripts, dependencies: pool_deps)
pool_dep = declare_dependency(link_with: pool_lib, dependencies: pool_deps)
