/* What ThreadSanitizer must be told to follow Berth. The linker's --wrap leads calls here. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

void __sanitizer_sandbox_on_notify(void *arguments);
void __sanitizer_syscall_pre_impl_fork(void);
void __sanitizer_syscall_post_impl_fork(long result);
const char *__tsan_default_options(void);
long __real_syscall(long number, ...), __wrap_syscall(long number, ...);
int __real_unshare(int flags), __wrap_unshare(int flags);

/* Here and not in TSAN_OPTIONS, since the guest and most tests' commands get an environment of
 * their own. A process goes on after a report, so that one run shows every race. PID 1 is immune
 * only to signals for which it has no handler. */
const char *__tsan_default_options(void)
{
    return "second_deadlock_stack=1:atexit_sleep_ms=0:handle_segv=0:handle_sigbus=0:handle_sigfpe="
           "0";
}

/* It does not see a bare clone3. The child would seem to race with threads that it does not have,
 * and could wait for ever on a lock that one of them held within the sanitizer. */
long __wrap_syscall(long number, ...)
{
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < 6; i++)
        word[i] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_clone3)
        __sanitizer_syscall_pre_impl_fork();
    long result = __real_syscall(number, word[0], word[1], word[2], word[3], word[4], word[5]);
    int failure = errno;
    if (number == SYS_clone3)
        __sanitizer_syscall_post_impl_fork(result);
    errno = failure;
    return result;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* Only a process of one thread may make a user namespace, and after each fork the sanitizer starts
 * a second, which only watches memory. It can be told to stop once the program has started a thread
 * itself, and looks ten times a second. */
int __wrap_unshare(int flags)
{
    pthread_t thread;
    if (!(flags & CLONE_NEWUSER) || pthread_create(&thread, NULL, do_nothing, NULL) != 0)
        return __real_unshare(flags);
    pthread_join(thread, NULL);
    __sanitizer_sandbox_on_notify(NULL);
    int result;
    for (int tries = 1000; (result = __real_unshare(flags)) < 0 && errno == EINVAL && tries--;)
        usleep(10000);
    return result;
}
