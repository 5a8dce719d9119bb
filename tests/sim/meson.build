executable('pool_sim', 'agenda.c', 'checks.c', 'main.c', 'model.c', 'replicas.c', 'world.c', dependencies: pool_dep)
