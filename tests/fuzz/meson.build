fuzz_sources = files(
  'channel.c', 'documents.c', 'door.c', 'encodings.c', 'fields.c', 'fuzz.c', 'heads.c',
  'manifest.c', 'patch.c', 'pool_state.c', 'results.c', 'streams.c',
)
fuzz_deps = [cli_dep]

# `make fuzz` takes only the parsers from the higher folders. Those hold the guest, which is static
# and so cannot be linked with libFuzzer's counters.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  fuzz_deps = [egress_dep, store_dep, dependency('libxxhash'), dependency('yaml-0.1'), dependency('zlib')]
  foreach name : [
    'cli/mcp/ignore',
    'pool/balance', 'pool/inventory', 'pool/machine', 'pool/parked', 'pool/policy', 'pool/presence',
    'pool/queue', 'pool/shared/state', 'pool/workers',
    'sandbox/path', 'sandbox/terminal', 'sandbox/text_stream',
    'server/e2b/files/gzip', 'server/e2b/files/multipart', 'server/e2b/files/range',
    'server/e2b/routing',
    'tools/direct/model_text', 'tools/editing/patch', 'tools/editing/splice', 'tools/editing/text',
    'tools/results/delimited', 'tools/results/excerpt', 'tools/results/preview',
    'tools/results/receipt', 'tools/results/shape',
    'tools/skills/front_matter', 'tools/skills/template',
  ]
    fuzz_sources += files('../../src' / name + '.c')
  endforeach
endif

fuzz_dep = declare_dependency(
  link_with: static_library('fuzz', fuzz_sources, dependencies: fuzz_deps),
  dependencies: fuzz_deps,
)
executable('quick', 'quick.c', dependencies: fuzz_dep)
executable(
  'libfuzzer',
  'libfuzzer.c',
  dependencies: fuzz_dep,
  link_args: '-fsanitize=fuzzer',
  build_by_default: false,
)
