rental_lib = static_library(
  'rental',
  'lifecycle.c', 'listing.c', 'live.c', 'seeds.c', 'stay.c', 'timer.c', 'usage.c',
  dependencies: sandbox_dep,
)
rental_dep = declare_dependency(link_with: rental_lib, dependencies: sandbox_dep)
