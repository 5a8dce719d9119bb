# Built with the tests too, so that a change cannot break them unnoticed.
foreach name : ['pool_bench', 'store_bench']
  executable(name, name + '.c', dependencies: pool_dep, build_by_default: get_option('tests').enabled())
endforeach
