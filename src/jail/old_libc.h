/* What jails need and glibc 2.35, which Ubuntu 22.04 has, does not declare. */
#pragma once

#include <sys/mount.h>
#include <sys/wait.h>

#if !__GLIBC_PREREQ(2, 36)
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define open_tree(...) ((int)syscall(SYS_open_tree, __VA_ARGS__))
#define move_mount(...) ((int)syscall(SYS_move_mount, __VA_ARGS__))
#define mount_setattr(...) ((int)syscall(SYS_mount_setattr, __VA_ARGS__))
#define P_PIDFD ((idtype_t)3)
#endif
