if host_machine.cpu_family() == 'x86_64'
  executable('injector', 'injector.c', dependencies: seccomp, override_options: ['b_sanitize=none'])
endif
