/* Noting signals. */
#include "cli/interrupt.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/util.h"

static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

/* Globals, because a signal handler can reach nothing else. */
static volatile sig_atomic_t noted;
static volatile sig_atomic_t event = -1;
static volatile sig_atomic_t request_socket = -1;

static void note(int number)
{
    int saved = errno;
    noted = noted ? noted : number;
    eventfd_write(event, 1);
    errno = saved;
}

/* A shell starts a background job with SIGINT ignored, and means it. */
static void catch_unless_ignored(int number, sighandler_t handler)
{
    struct sigaction before;
    struct sigaction action = {.sa_handler = handler,
                               .sa_flags = number == SIGINT ? (int)SA_RESETHAND : 0};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

int interrupt_catch(struct error *err)
{
    if ((event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_errno(err, "watch for signals");
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        catch_unless_ignored(numbers[i], note);
    return 0;
}

static void half_close(int number)
{
    noted = number;
    if (shutdown(request_socket, SHUT_WR) < 0)
        raise(number);
}

void interrupt_by_half_close(void)
{
    catch_unless_ignored(SIGINT, half_close);
}

volatile sig_atomic_t *interrupt_socket(void)
{
    return &request_socket;
}

void interrupt_forget(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        struct sigaction now;
        if (sigaction(numbers[i], NULL, &now) == 0 && now.sa_handler == note)
            signal(numbers[i], SIG_DFL);
    }
    noted = 0;
    event = -1;
}

int interrupt_fd(void)
{
    return event;
}

int interrupt_check(struct error *err)
{
    return noted ? error_set(err, ERROR_CANCELLED, "interrupted") : 0;
}

void interrupt_deliver(void)
{
    if (!noted)
        return;
    signal(noted, SIG_DFL);
    raise(noted);
}
