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

int guest_usage(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    (void)request;
    struct rusage reaped;
    struct statvfs disk;
    if (getrusage(RUSAGE_CHILDREN, &reaped) < 0 || fstatvfs(guest->workspace.layers, &disk) < 0)
        return error_errno(err, "measure the sandbox");
    int64_t cpu_ms = census_take().cpu_ticks * 1000 / sysconf(_SC_CLK_TCK) +
                     in_ms(reaped.ru_utime) + in_ms(reaped.ru_stime);
    json_t *usage =
        json_pack("{s:I, s:I, s:I}", "cpu_ms", (json_int_t)cpu_ms, "memory_bytes",
                  (json_int_t)limits_proportional_kib() * 1024, "disk_bytes",
                  (json_int_t)(disk.f_blocks - disk.f_bfree) * (json_int_t)disk.f_frsize);
    return message_send_json(stream, MESSAGE_DONE, usage, NO_DEADLINE, err);
}
