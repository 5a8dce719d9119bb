# The guest is an executable of its own, carried inside `berth`. Linked statically it starts in a
# fraction of the time that loading berth's libraries takes, and needs nothing from the jail's /usr.

guest_is_static = get_option('b_sanitize') == 'none' and cc.links(
  'int main(void) { return 0; }',
  args: ['-static-pie', '-ljansson', '-lcrypto'],
  name: 'a static guest',
)
guest_sources = []
subdir('commands')
subdir('contexts')
subdir('filesystem')
subdir('pod')
guest = executable(
  'guest',
  guest_sources,
  'apply.c', 'attach.c', 'capture.c', 'changes.c', 'checkpoint.c', 'dial.c', 'dispatch.c', 'door.c',
  'egress.c', 'exec.c', 'files.c',
  'freeze.c', 'home.c', 'kernel.c',
  'limits.c', 'main.c', 'process.c', 'programs.c', 'restore.c', 'run.c', 'scan.c', 'shell.c', 'snapshot.c',
  'standby.c', 'supervise.c', 'terminal.c', 'transfer.c', 'usage.c', 'workload.c',
  objects: [
    base_lib.extract_objects(
      'buf.c', 'clock.c', 'creds.c', 'cursor.c', 'error.c', 'io.c', 'json.c', 'packet.c',
      'json_write.c', 'random.c', 'socket.c', 'thread.c', 'utf8.c', 'walk.c',
    ),
    wire_lib.extract_all_objects(recursive: false),
  ],
  include_directories: include_root,
  dependencies: [
    dependency('jansson', static: guest_is_static),
    dependency('libcrypto', static: guest_is_static),
    threads,
  ],
  link_args: guest_is_static ? '-static-pie' : '-pie',
  override_options: 'b_pie=false',  # Meson would add -pie, which undoes -static-pie.
)
