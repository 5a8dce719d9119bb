# Never sanitized: they are loaded ahead of the sanitizer's own library.
shared_library('faults', 'faults.c', override_options: ['b_sanitize=none'])
shared_library('haste', 'haste.c', include_directories: '../../src', override_options: ['b_sanitize=none'])
executable('guest_client', 'guest_client.c', dependencies: controller_dep)
executable('ask_controller', 'ask_controller.c', dependencies: controller_dep)
