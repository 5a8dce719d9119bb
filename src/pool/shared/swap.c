/* Calling swap.lua. */
#include "pool/shared/swap.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/percent.h"
#include "base/settings.h"
#include "base/util.h"

extern const struct embedded_file pool_scripts[];

enum reply_field {
    VERDICT,
    NOW,
    SERVER,
    WAIT,
    TAG,
    STATE,
    FIELD_COUNT
};

int swap_open(struct swap *swap, const struct settings *settings, uint64_t replica,
              struct error *err)
{
    if (valkey_open(settings->redis_url, &swap->valkey, err) < 0)
        return -1;
    swap->script = valkey_script_of(pool_scripts[0].data, pool_scripts[0].size);
    snprintf(swap->replica, sizeof swap->replica, "%016" PRIx64, replica);
    swap_forget(swap);
    buf_puts(&swap->key, "berth:");
    percent_encode(&swap->key, settings->deployment_id, "");
    buf_puts(&swap->key, ":pool");
    buf_printf(&swap->channel, "%s:%d", buf_text(&swap->key), valkey_database(swap->valkey));
    return buf_check(&swap->key, err) < 0 ? -1 : buf_check(&swap->channel, err);
}

void swap_close(struct swap *swap)
{
    valkey_close(swap->valkey);
    buf_free(&swap->key);
    buf_free(&swap->channel);
}

void swap_forget(struct swap *swap)
{
    snprintf(swap->tag, sizeof swap->tag, "?");
}

int64_t swap_now_ms(const struct swap *swap)
{
    return clock_now_ms() + swap->clock_offset_ms;
}

static bool is_well_formed(const redisReply *reply)
{
    if (reply->type != REDIS_REPLY_ARRAY || reply->elements != FIELD_COUNT)
        return false;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        bool numeric = i == VERDICT || i == NOW || i == WAIT;
        if (reply->element[i]->type != (numeric ? REDIS_REPLY_INTEGER : REDIS_REPLY_STRING))
            return false;
    }
    return reply->element[TAG]->len < SWAP_TAG_SIZE;
}

static int read_reply(struct swap *swap, struct swap_result *result, struct error *err)
{
    if (!is_well_formed(result->reply))
        return error_set(err, ERROR_UNAVAILABLE,
                         "the key %s in Valkey is not a pool's state; delete it", swap->key.data);
    redisReply *const *field = result->reply->element;
    result->swapped = field[VERDICT]->integer == 1;
    result->changed = !result->swapped && strcmp(field[TAG]->str, swap->tag) != 0;
    result->state = (struct valkey_word){field[STATE]->str, field[STATE]->len};
    result->wait_ms = field[WAIT]->integer;
    swap->clock_offset_ms = field[NOW]->integer - clock_now_ms();
    snprintf(swap->tag, sizeof swap->tag, "%s", field[TAG]->str);
    snprintf(swap->server, sizeof swap->server, "%s", field[SERVER]->str);
    return 0;
}

int swap_call(struct swap *swap, const struct swap_offer *offer, struct swap_result *result,
              struct error *err)
{
    /* A count would not do as a tag: after Valkey has gone back, it could name two states. */
    char tag[SWAP_TAG_SIZE], turn[24];
    snprintf(tag, sizeof tag, "%s-%" PRIx64, swap->replica, ++swap->attempts);
    snprintf(turn, sizeof turn, "%" PRId64, offer ? offer->turn_ms : 0);
    struct valkey_word words[] = {
        valkey_text("1"),
        valkey_text(swap->key.data),
        valkey_text(swap->tag),
        valkey_text(swap->server),
        valkey_text(swap->replica),
        valkey_text(turn),
        valkey_text(tag),
        {offer ? offer->state->data : NULL, offer ? offer->state->length : 0},
        valkey_text(swap->channel.data),
        valkey_text(offer ? offer->wake : ""),
    };
    size_t count = offer ? ARRAY_SIZE(words) : 4;
    if (valkey_eval(swap->valkey, &swap->script, words, count, &result->reply, err) < 0)
        return -1;
    return read_reply(swap, result, err);
}

void swap_result_free(struct swap_result *result)
{
    valkey_reply_free(&result->reply);
}
