guest_sources += files('confine.c', 'start.c', 'sweep.c', 'unlocked.c', 'wipe.c')
