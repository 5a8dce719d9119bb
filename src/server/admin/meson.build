admin_page_files = custom_target(
  'admin_page_files',
  input: [
    'page/api.mjs', 'page/base.css', 'page/chart.mjs', 'page/dom.mjs', 'page/files.mjs',
    'page/format.mjs', 'page/frame.html', 'page/icon.svg', 'page/index.html', 'page/main.mjs',
    'page/output.mjs', 'page/overview.mjs', 'page/policy.mjs', 'page/run.mjs', 'page/session.mjs',
    'page/sessions.mjs', 'page/views.css',
  ],
  output: 'admin_page_files.c',
  command: [embed, 'admin_page_files', '@OUTPUT@', meson.current_source_dir() / 'page', '@INPUT@'],
)
admin_sources = [files('history.c', 'overview.c', 'page.c', 'sessions.c'), admin_page_files]
