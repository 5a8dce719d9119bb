pool_sources = files(
  'admin.c',
  'balance.c',
  'crew.c',
  'diagnosis.c',
  'inventory.c',
  'jobs.c',
  'lease.c',
  'machine.c',
  'meter.c',
  'metrics.c',
  'parked.c',
  'policy.c',
  'pool.c',
  'queue.c',
  'refusal.c',
  'report.c',
  'workers.c',
)
pool_lib = static_library('pool', pool_sources, dependencies: [controller_dep, store_dep])
pool_dep = declare_dependency(link_with: pool_lib, dependencies: [controller_dep, store_dep])
