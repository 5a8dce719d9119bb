# tests/test_c_programs.py runs one program for each test_*.c here.
cmocka = dependency('cmocka')
foreach name : [
  'cgroup_find',
  'channel',
  'claim_race',
  'frame',
  'json_scan',
  'manifest',
  'multipart',
  'path',
  'pool_driver',
  'pool_machine',
  'pool_policy',
  'pool_report',
  'records',
  'results',
  'settings',
  'text_stream',
  'utf8',
]
  executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [cli_dep, cmocka])
endforeach
