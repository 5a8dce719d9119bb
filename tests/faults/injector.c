/* Makes one system call of running processes fail, with ptrace. For x86-64.
 *
 *     injector fail|kill NTH PARENT [PID...]
 *
 * It counts the calls of every thread of each PID. If PARENT is not 0, it also counts those of what
 * the PIDs fork, and PARENT unless it is -1, until they execute something other than the guest.
 * `fail` has the Nth call that can fail return an error unperformed; `kill` kills the process at
 * its Nth message.
 *
 * It prints "armed", and then the call that it struck, if any. It ends there, or at SIGTERM. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)

/* Calls that take no resource, and so fail only on wrong arguments. All others get ENOMEM, unless
 * `errors` has a likelier one. */
static const char infallible[] =
    " arch_prctl brk clock_gettime clock_nanosleep close exit exit_group futex getegid geteuid"
    " getgid getpid getppid getrandom gettid getuid kill lseek madvise munmap nanosleep"
    " pidfd_send_signal restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn"
    " rt_sigtimedwait sched_yield set_robust_list set_tid_address shutdown tgkill umask wait4"
    " waitid ";

static const struct {
    const char *calls;
    int errnum;
} errors[] = {
    {" accept4 dup eventfd2 memfd_create openat openat2 pipe2 socket socketpair ", EMFILE},
    {" ftruncate linkat mkdir mkdirat pwrite64 renameat symlinkat write ", ENOSPC},
    {" fdatasync fsync getdents64 pread64 read unlinkat ", EIO},
    {" clone clone3 vfork ", EAGAIN},
    {" sendmsg sendto ", ENOBUFS},
    {" fcntl ", ENOLCK},
};

struct plan {
    bool kills;
    long left;
    pid_t parent;
};

static bool lists(const char *list, const char *name)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word) != NULL;
}

/* Returns 0 for a call that cannot fail. `file` is what its first argument has open. */
static int error_of(const char *call, const char *file)
{
    if (lists(infallible, call) || (lists(" read write ", call) && strstr(file, "anon_inode:")))
        return 0;
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (lists(errors[i].calls, call))
            return errors[i].errnum;
    return ENOMEM;
}

static void seize(const struct plan *plan, pid_t pid)
{
    long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE;
    if (plan->parent)
        options |= PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        err(1, "open %s", path);
    int seized = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread && ptrace(PTRACE_SEIZE, thread, 0L, options) == 0)
            seized += ptrace(PTRACE_INTERRUPT, thread, 0L, 0L) == 0;
    }
    closedir(threads);
    if (!seized)
        errx(1, "cannot trace process %d", pid);
}

/* A call that does nothing takes its place. An invalid number would meet the jail's filter. */
static void fail_call(pid_t thread, int errnum)
{
    int status;
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.orig_rax), (long)SYS_getpid);
    ptrace(PTRACE_SYSCALL, thread, 0L, 0L);
    waitpid(thread, &status, __WALL);
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-errnum);
}

/* Returns whether it struck. */
static bool on_call(struct plan *plan, pid_t thread)
{
    struct __ptrace_syscall_info info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info);
    if (info.op != PTRACE_SYSCALL_INFO_ENTRY)
        return false;
    char *call = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)info.entry.nr);
    if (!call)
        errx(1, "libseccomp does not know call %d", (int)info.entry.nr);

    char link[64];
    char file[256] = {0};
    snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, (int)info.entry.args[0]);
    if (readlink(link, file, sizeof file - 1) < 0)
        file[0] = '\0';
    /* Unlike other seeks, one for data or a hole asks the file system. */
    bool searches = strcmp(call, "lseek") == 0 &&
                    (info.entry.args[2] == SEEK_DATA || info.entry.args[2] == SEEK_HOLE);
    int errnum = searches ? EIO : error_of(call, file);
    bool strikes = (plan->kills ? lists(" sendmsg sendto ", call) : errnum) && --plan->left == 0;
    if (strikes && plan->kills)
        kill(thread, SIGKILL);
    else if (strikes)
        fail_call(thread, errnum);
    if (strikes)
        printf("%s %s %s\n", call, plan->kills ? "SIGKILL" : strerrorname_np(errnum), file);
    free(call);
    return strikes;
}

static bool is_guest(pid_t pid)
{
    static const char guest[] = "berth\0guest";
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/cmdline", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool same = read(fd, text, sizeof text) == sizeof guest && !memcmp(text, guest, sizeof guest);
    close(fd);
    return same;
}

static void resume(const struct plan *plan, pid_t thread, int status)
{
    int event = status >> 16;
    long number = event || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d", plan->parent, thread);
    if (event == PTRACE_EVENT_EXEC && !is_guest(thread))
        ptrace(PTRACE_DETACH, thread, 0L, 0L);
    else if (WSTOPSIG(status) != SYSCALL_STOP && access(path, F_OK) == 0)
        ptrace(PTRACE_CONT, thread, 0L, number);
    else
        ptrace(PTRACE_SYSCALL, thread, 0L, number);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: injector fail|kill NTH PARENT [PID...]");
    struct plan plan = {.kills = strcmp(argv[1], "kill") == 0,
                        .left = strtol(argv[2], NULL, 10),
                        .parent = (pid_t)strtol(argv[3], NULL, 10)};

    /* Ending at any other moment could lose a signal that was on its way to a tracee. */
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    for (int i = plan.parent > 0 ? 3 : 4; i < argc; i++)
        seize(&plan, (pid_t)strtol(argv[i], NULL, 10));
    puts("armed");
    fflush(stdout);

    do {
        int status;
        for (pid_t thread; (thread = waitpid(-1, &status, __WALL | WNOHANG)) > 0;) {
            if (!WIFSTOPPED(status))
                continue;
            if (WSTOPSIG(status) == SYSCALL_STOP && on_call(&plan, thread))
                return 0;
            resume(&plan, thread, status);
        }
    } while (sigwaitinfo(&awaited, NULL) != SIGTERM);
    return 0;
}
