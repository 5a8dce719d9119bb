pool_sim = executable(
  'pool_sim',
  'agenda.c', 'checks.c', 'main.c', 'model.c', 'world.c',
  dependencies: pool_dep,
  build_by_default: false,
)
test('pool simulation', pool_sim, suite: 'sim', timeout: 300)
test('pool mutations', find_program('mutate.py'), suite: 'sim', timeout: 600, is_parallel: false)
