rental_lib = static_library(
  'rental',
  'homes.c', 'lifecycle.c', 'listing.c', 'live.c', 'seeds.c', 'stay.c', 'timer.c', 'usage.c',
  dependencies: [replica_dep, sandbox_dep],
)
rental_dep = declare_dependency(link_with: rental_lib, dependencies: [replica_dep, sandbox_dep])
