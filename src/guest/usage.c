/* The usage operation: what the workload has used, and is using now. */
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "guest/guest.h"

static int64_t in_ms(struct timeval time)
{
    return time.tv_sec * 1000 + time.tv_usec / 1000;
}

int64_t usage_of_reaped_ms(void)
{
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    return in_ms(reaped.ru_utime) + in_ms(reaped.ru_stime);
}

int guest_usage(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)request;
    struct statvfs disk;
    if (fstatvfs(guest->workspace.layers.fd, &disk) < 0)
        return error_errno(err, "measure the sandbox");
    int64_t cpu_ms = census_take().cpu_ticks * 1000 / sysconf(_SC_CLK_TCK) + usage_of_reaped_ms() -
                     guest->inherited_cpu_ms;
    json_t *usage =
        json_pack("{s:I, s:I, s:I}", "cpu_ms", (json_int_t)cpu_ms, "memory_bytes",
                  (json_int_t)limits_proportional_kib() * 1024, "disk_bytes",
                  (json_int_t)(disk.f_blocks - disk.f_bfree) * (json_int_t)disk.f_frsize);
    return message_send_json(stream, MESSAGE_DONE, usage, NO_DEADLINE, err);
}
