/* The table of targets, and what they share. */
#include "fuzz.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

const struct fuzz_target fuzz_targets[] = {
    {"channel", fuzz_channel, fuzz_channel_seed},
    {"manifest_root", fuzz_manifest_root, fuzz_manifest_root_seed},
    {"manifest_page", fuzz_manifest_page, fuzz_manifest_page_seed},
    {"connect", fuzz_connect, fuzz_connect_seed},
    {"multipart", fuzz_multipart, NULL},
    {"events", fuzz_events, NULL},
    {"proxy_request", fuzz_proxy_request, NULL},
    {"reply_head", fuzz_reply_head, NULL},
    {"patch", fuzz_patch, NULL},
    {"json", fuzz_json, NULL},
    {"receipt", fuzz_receipt, NULL},
    {"pool_state", fuzz_pool_state, fuzz_pool_state_seed},
    {"encodings", fuzz_encodings, NULL},
    {"gzip", fuzz_gzip, fuzz_gzip_seed},
    {"skill", fuzz_skill, NULL},
    {"gitignore", fuzz_gitignore, NULL},
    {"s3_reply", fuzz_s3_reply, NULL},
    {"addresses", fuzz_addresses, NULL},
    {"env_file", fuzz_env_file, NULL},
    {"terminal", fuzz_terminal, fuzz_terminal_seed},
    {"knock", fuzz_knock, fuzz_knock_seed},
    {"knock_answer", fuzz_knock_answer, fuzz_knock_answer_seed},
    {"range", fuzz_range, NULL},
    {"routing", fuzz_routing, NULL},
    {"timestamp", fuzz_timestamp, NULL},
    {NULL, NULL, NULL},
};

const struct fuzz_target *fuzz_find(const char *name)
{
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        if (strcmp(target->name, name) == 0)
            return target;
    fprintf(stderr, "There is no fuzz target '%s'. These are:", name);
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        fprintf(stderr, " %s", target->name);
    fputc('\n', stderr);
    exit(2);
}

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

struct buf fuzz_text(struct span input)
{
    struct buf text = {0};
    buf_append(&text, input.data, input.length);
    REQUIRE(!text.failed);
    return text;
}

size_t fuzz_below(uint64_t *random, size_t bound)
{
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return bound ? (size_t)(*random >> 33) % bound : 0;
}

bool pieces_next(struct pieces *pieces, struct span *piece)
{
    if (!pieces->rest.length)
        return false;
    size_t most = pieces->largest ? 1 + fuzz_below(&pieces->random, pieces->largest) : SIZE_MAX;
    *piece = (struct span){pieces->rest.data, MIN(most, pieces->rest.length)};
    pieces->rest = (struct span){span_end(*piece), pieces->rest.length - piece->length};
    return true;
}

void fuzz_any_split(struct span input, void (*parse)(struct pieces *pieces, struct buf *log))
{
    uint64_t random = 0;
    for (size_t i = 0; i < input.length; i++)
        random = random * 31 + (unsigned char)input.data[i];
    size_t largest = 1 + fuzz_below(&random, 16 + input.length / 8);

    cleanup_buf struct buf whole = {0}, split = {0};
    parse(&(struct pieces){.rest = input}, &whole);
    parse(&(struct pieces){input, random, largest}, &split);
    REQUIRE(span_equal(span_of(&whole), span_of(&split)));
}
