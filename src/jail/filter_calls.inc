/* The system calls that a sandbox may make. */

/* Files. */
"access", "chdir", "chmod", "chown", "chroot", "close", "close_range", "copy_file_range", "creat",
"dup", "dup2", "dup3", "faccessat", "faccessat2", "fadvise64", "fallocate", "fchdir", "fchmod",
"fchmodat", "fchmodat2", "fchown", "fchownat", "fcntl", "fdatasync", "flock", "fstat", "fstatfs",
"fsync", "ftruncate", "futimesat", "getcwd", "getdents", "getdents64", "ioctl", "lchown", "link",
"linkat", "lseek", "lstat", "memfd_create", "mkdir", "mkdirat", "mknod", "mknodat", "newfstatat",
"open", "openat", "openat2", "pipe", "pipe2", "pread64", "preadv", "preadv2", "pwrite64", "pwritev",
"pwritev2", "read", "readahead", "readlink", "readlinkat", "readv", "rename", "renameat",
"renameat2", "rmdir", "sendfile", "splice", "stat", "statfs", "statx", "symlink", "symlinkat",
"sync", "sync_file_range", "syncfs", "tee", "truncate", "umask", "unlink", "unlinkat", "utime",
"utimensat", "utimes", "write", "writev",

/* Extended attributes. */
"fgetxattr", "flistxattr", "fremovexattr", "fsetxattr", "getxattr", "lgetxattr", "listxattr",
"llistxattr", "lremovexattr", "lsetxattr", "removexattr", "setxattr",

/* Waiting for events. */
"epoll_create", "epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_pwait2", "epoll_wait",
"eventfd", "eventfd2", "futex", "futex_waitv", "inotify_add_watch", "inotify_init", "inotify_init1",
"inotify_rm_watch", "poll", "ppoll", "pselect6", "select",

/* Memory. */
"brk", "get_mempolicy", "madvise", "membarrier", "mincore", "mlock", "mlock2", "mlockall", "mmap",
"mprotect", "mremap", "msync", "munlock", "munlockall", "munmap", "pkey_alloc", "pkey_free",
"pkey_mprotect",

/* Processes. clone3 is left out: its flags are in memory, where a filter cannot see them. */
"arch_prctl", "clone", "execve", "execveat", "exit", "exit_group", "fork", "get_robust_list",
"getpgid", "getpgrp", "getpid", "getppid", "getsid", "gettid", "pidfd_open", "prctl",
"process_vm_readv", "process_vm_writev", "ptrace", "restart_syscall", "rseq", "set_robust_list",
"set_tid_address", "setpgid", "setsid", "unshare", "vfork", "wait4", "waitid",

/* Credentials, and confining oneself further. */
"capget", "capset", "getegid", "geteuid", "getgid", "getgroups", "getresgid", "getresuid", "getuid",
"landlock_add_rule", "landlock_create_ruleset", "landlock_restrict_self", "seccomp", "setfsgid",
"setfsuid", "setgid", "setgroups", "setregid", "setresgid", "setresuid", "setreuid", "setuid",

/* Scheduling and limits. */
"getcpu", "getpriority", "getrlimit", "getrusage", "ioprio_get", "ioprio_set", "prlimit64",
"sched_get_priority_max", "sched_get_priority_min", "sched_getaffinity", "sched_getattr",
"sched_getparam", "sched_getscheduler", "sched_rr_get_interval", "sched_setaffinity",
"sched_setattr", "sched_setparam", "sched_setscheduler", "sched_yield", "setpriority", "setrlimit",

/* Signals. */
"kill", "pause", "pidfd_send_signal", "rt_sigaction", "rt_sigpending", "rt_sigprocmask",
"rt_sigqueueinfo", "rt_sigreturn", "rt_sigsuspend", "rt_sigtimedwait", "rt_tgsigqueueinfo",
"sigaltstack", "signalfd", "signalfd4", "tgkill", "tkill",

/* Time. */
"alarm", "clock_getres", "clock_gettime", "clock_nanosleep", "getitimer", "gettimeofday",
"nanosleep", "setitimer", "time", "timer_create", "timer_delete", "timer_getoverrun",
"timer_gettime", "timer_settime", "timerfd_create", "timerfd_gettime", "timerfd_settime", "times",

/* Sockets. socket and socketpair are allowed by kind, in filter.c. */
"accept", "accept4", "bind", "connect", "getpeername", "getsockname", "getsockopt", "listen",
"recvfrom", "recvmmsg", "recvmsg", "sendmmsg", "sendmsg", "sendto", "setsockopt", "shutdown",

/* System V and POSIX IPC. */
"mq_getsetattr", "mq_notify", "mq_open", "mq_timedreceive", "mq_timedsend", "mq_unlink", "msgctl",
"msgget", "msgrcv", "msgsnd", "semctl", "semget", "semop", "semtimedop", "shmat", "shmctl", "shmdt",
"shmget",

/* The machine. */
"getrandom", "sysinfo", "uname",
