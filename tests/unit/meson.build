# tests/test_c_programs.py runs one program for each test_*.c here.
cmocka = dependency('cmocka')
foreach source : run_command('sh', '-c', 'cd "$0" && ls test_*.c', meson.current_source_dir(), check: true).stdout().split()
  executable(source.split('.')[0], source, dependencies: [cli_dep, cmocka])
endforeach
