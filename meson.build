project(
  'berth',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DBERTH_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion', '-Wformat=2', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes',
    '-Wvla', '-Werror=implicit-function-declaration',
    '-fstack-protector-strong', '-fstack-clash-protection',
  ),
  language: 'c',
)
if get_option('b_sanitize') != 'none'
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

crypto = dependency('libcrypto')
curl = dependency('libcurl')
jansson = dependency('jansson', version: '>= 2.13')
microhttpd = dependency('libmicrohttpd', version: '>= 0.9.71')
seccomp = dependency('libseccomp', version: '>= 2.5')
sqlite = dependency('sqlite3', version: '>= 3.35')
ssl = dependency('libssl', version: '>= 3.0')
threads = dependency('threads')
zstd = dependency('libzstd')

embed = find_program('scripts/embed.py')
include_root = include_directories('src')
subdir('tests/sanitizers')

# A folder includes only from those before it here. scripts/check_layers.py reads this order.
subdir('kernels')
subdir('src/base')
subdir('src/http')
subdir('src/wire')
subdir('src/egress')
subdir('src/guest')
subdir('src/template')
subdir('src/jail')
subdir('src/controller')
subdir('src/valkey')
subdir('src/store')
subdir('src/auth')
subdir('src/replica')
subdir('src/pool')
subdir('src/sandbox')
subdir('src/session')
subdir('src/rental')
subdir('src/tools')
subdir('src/delegate')
subdir('src/server')
subdir('src/cli')

berth = executable('berth', 'src/cli/main.c', dependencies: cli_dep, install: true)

subdir('bench')
if get_option('tests').enabled()
  subdir('tests/e2e')
  subdir('tests/unit')
  subdir('tests/fuzz')
  subdir('tests/sim')
  subdir('tests/faults')
endif
