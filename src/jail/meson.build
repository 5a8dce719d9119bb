skeleton = custom_target(
  'skeleton',
  input: files(
    'skeleton/etc/group', 'skeleton/etc/hostname', 'skeleton/etc/hosts',
    'skeleton/etc/nsswitch.conf', 'skeleton/etc/pam.d/other', 'skeleton/etc/passwd',
    'skeleton/etc/pip.conf', 'skeleton/etc/profile', 'skeleton/etc/sudoers',
  ),
  output: 'skeleton_files.c',
  command: [embed, 'skeleton_files', '@OUTPUT@', meson.current_source_dir() / 'skeleton', '@INPUT@'],
)
apt_files = custom_target(
  'apt_files',
  input: files('apt/etc/apt/apt.conf.d/berth', 'apt/var/lib/dpkg/info/format'),
  output: 'apt_files.c',
  command: [embed, 'apt_files', '@OUTPUT@', meson.current_source_dir() / 'apt', '@INPUT@'],
)
jail_lib = static_library(
  'jail',
  'cgroup_find.c', 'cgroup_tree.c', 'cgroup_worker.c', 'filter.c', 'host.c', 'ids.c', 'init.c',
  'jail.c', 'layers.c', 'libraries.c', 'mask.c', 'mounts.c', 'rootfs.c', 'skeleton.c', 'stage.c',
  skeleton,
  'apt.c', apt_files,
  dependencies: [base_dep, seccomp],
)
jail_dep = declare_dependency(link_with: jail_lib, dependencies: [base_dep, seccomp])

# For scripts/pod-files.sh.
executable('pod-filter', 'pod_filter.c', dependencies: jail_dep)
