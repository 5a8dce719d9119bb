# The guest is an executable of its own, carried inside `berth`. Linked statically it starts in a
# fraction of the time that loading berth's libraries takes, and needs nothing from the jail's /usr.
static_jansson = dependency('jansson', static: true)
guest_is_static = get_option('b_sanitize') == 'none' and cc.links(
  'int main(void) { return 0; }',
  args: ['-static-pie', '-ljansson'],
  name: 'a static guest',
)
guest = executable(
  'guest',
  'capture.c', 'changes.c', 'kernel.c', 'limits.c', 'main.c', 'process.c', 'run.c', 'shell.c',
  'supervise.c', 'transfer.c', 'workload.c',
  objects: [
    base_lib.extract_objects(
      'buf.c', 'clock.c', 'creds.c', 'error.c', 'io.c', 'json.c', 'packet.c', 'thread.c', 'utf8.c',
      'walk.c',
    ),
    wire_lib.extract_all_objects(recursive: false),
  ],
  include_directories: include_root,
  dependencies: [guest_is_static ? static_jansson : jansson, threads],
  link_args: guest_is_static ? '-static-pie' : '-pie',
  override_options: 'b_pie=false',  # Meson would add -pie, which undoes -static-pie.
)
