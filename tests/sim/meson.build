executable('pool_sim', 'agenda.c', 'checks.c', 'main.c', 'model.c', 'world.c', dependencies: pool_dep)
