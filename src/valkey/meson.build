hiredis = dependency('hiredis')
hiredis_ssl = dependency('hiredis_ssl', required: false)
valkey_deps = [base_dep, crypto, hiredis, hiredis_ssl, ssl]
valkey_lib = static_library(
  'valkey',
  'address.c', 'connection.c', 'subscription.c', 'valkey.c',
  c_args: hiredis_ssl.found() ? ['-DHAVE_HIREDIS_SSL'] : [],
  dependencies: valkey_deps,
)
valkey_dep = declare_dependency(link_with: valkey_lib, dependencies: valkey_deps)
