executable('pool_bench', 'pool_bench.c', dependencies: pool_dep, build_by_default: false)
executable('store_bench', 'store_bench.c', dependencies: pool_dep, build_by_default: false)
