# Never sanitized: it is loaded ahead of the sanitizer's own library.
shared_library('faults', 'faults.c', override_options: ['b_sanitize=none'])
