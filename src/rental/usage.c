/* Sampling what running rentals use. The same round notices those whose worker has been lost. */
#include "base/clock.h"
#include "base/util.h"
#include "rental/live.h"
#include "wire/messages.h"

#define GUEST_PATIENCE_MS 2000
/* A request gets a new sample if the last is older. */
#define FRESH_MS 1000
#define FIGURE_MAX (INT64_C(1) << 50)

static int ask_guest(struct wire_channel *channel, struct usage_sample *sample, struct error *err)
{
    int64_t deadline = clock_now_ms() + GUEST_PATIENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *usage = NULL;
    if (message_start(channel, MESSAGE_USAGE, json_object(), &stream, deadline, err) < 0 ||
        message_expect(stream, MESSAGE_DONE, KIB, &message, NULL, deadline, err) < 0 ||
        json_parse_object(message.data, message.length, &usage, err) < 0 ||
        json_field_integer(usage, "cpu_ms", 0, FIGURE_MAX, &sample->cpu_ms, err) < 0 ||
        json_field_integer(usage, "memory_bytes", 0, FIGURE_MAX, &sample->memory_bytes, err) < 0)
        return -1;
    return json_field_integer(usage, "disk_bytes", 0, FIGURE_MAX, &sample->disk_bytes, err);
}

/* With the mutex held. */
static const struct usage_sample *last_sample(const struct rental *rental)
{
    size_t count = BUF_COUNT(&rental->samples, struct usage_sample);
    return count ? &BUF_ITEMS(&rental->samples, struct usage_sample)[count - 1] : NULL;
}

static bool has_fresh_sample(struct rental *rental)
{
    SCOPED_LOCK(&rental->rentals->mutex);
    const struct usage_sample *last = last_sample(rental);
    return last && clock_wall_ms() < last->at + FRESH_MS;
}

static void keep_sample(struct rental *rental, struct usage_sample sample)
{
    SCOPED_LOCK(&rental->rentals->mutex);
    const struct usage_sample *last = last_sample(rental);
    sample.at = clock_wall_ms();
    if (last) {
        if (sample.at < last->at + FRESH_MS) /* Another request has been quicker. */
            return;
        sample.busy_millicpus =
            MAX(sample.cpu_ms - last->cpu_ms, 0) * 1000 / (sample.at - last->at);
    }
    if (BUF_COUNT(&rental->samples, struct usage_sample) == USAGE_SAMPLES_MAX)
        buf_consume(&rental->samples, sizeof sample);
    buf_append(&rental->samples, &sample, sizeof sample);
}

static void take_sample(struct rentals *rentals, const char *id)
{
    struct error ignored;
    struct stay stay;
    struct usage_sample sample = {0};
    if (stay_try(rentals, id, -1, &stay)) {
        if (!has_fresh_sample(stay.rental) && ask_guest(stay.channel, &sample, &ignored) >= 0)
            keep_sample(stay.rental, sample);
        stay_end(&stay, 0, &ignored);
        return;
    }
    cleanup_rental struct rental *rental = NULL;
    if (rental_lock_id(rentals, id, false, &rental, &ignored) == 0 && rental)
        rental_load(rental, &ignored);
}

void *rentals_sampler_main(void *argument)
{
    struct rentals *rentals = argument;
    while (periodic_wait(&rentals->sampler, USAGE_INTERVAL_MS)) {
        cleanup_buf struct buf ids = {0};
        rentals_list_running(rentals, &ids);
        for (size_t at = 0; at < ids.length; at += RECORD_ID_SIZE)
            take_sample(rentals, ids.data + at);
    }
    return NULL;
}

int rental_usage(struct rentals *rentals, const char *owner, const char *id, struct buf *out,
                 struct error *err)
{
    cleanup_rental_record struct rental_record record = {0};
    if (rental_look(rentals, owner, id, &record, err) < 0)
        return -1;
    take_sample(rentals, id);
    SCOPED_LOCK(&rentals->mutex);
    const struct rental *rental = rentals_find_live(rentals, id);
    if (rental && rental->samples.length)
        buf_append(out, rental->samples.data, rental->samples.length);
    return buf_check(out, err);
}
