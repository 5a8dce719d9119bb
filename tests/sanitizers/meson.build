# Under a sanitizer, whatever has threads is linked with these. A file is taken only by the
# programs that call what it wraps.
adapters = static_library('adapters', 'runtime.c', 'guest_reports.c', 'jansson.c',
                          include_directories: include_root, build_by_default: false)
if get_option('b_sanitize') != 'none'
  adapter_flags = ['-Wl,--wrap=jail_start']
  if get_option('b_sanitize') == 'thread'
    adapter_flags += [
      '-Wl,--undefined=__tsan_default_options',
      '-Wl,--wrap=syscall,--wrap=unshare,--wrap=json_delete',
    ]
  endif
  threads = declare_dependency(dependencies: threads, link_with: adapters, link_args: adapter_flags)
endif
