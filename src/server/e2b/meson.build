e2b_sources = files('control/copies.c', 'control/face.c', 'control/listing.c', 'control/order.c',
  'control/sandboxes.c', 'control/views.c', 'daemon.c', 'routing.c', 'rpc.c', 'target.c',
)
e2b_deps = []
subdir('files')
subdir('interpreter')
subdir('ports')
subdir('processes')
