guest_sources += files(
  'content.c', 'draft.c', 'entry.c', 'metadata.c', 'operation.c', 'reach.c', 'tree.c', 'watch.c',
  'watchers.c',
)
