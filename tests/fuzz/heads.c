/* Requests to the proxy, and replies that are relayed. However they are split they give the same,
 * and what is passed on is one head, which frames its body as we took the original to. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "egress/request.h"
#include "fuzz.h"
#include "http/relay.h"

struct source {
    struct link link;
    struct pieces *pieces;
};

static int receive(struct link *link, int64_t deadline_ms, struct error *err)
{
    (void)deadline_ms;
    struct span piece;
    link_compact(link);
    if (pieces_next(((struct source *)link)->pieces, &piece))
        buf_append(&link->input, piece.data, piece.length);
    else
        link->ended = true;
    return buf_check(&link->input, err) < 0 ? -1 : 1;
}

static const struct link_carrier carrier = {.receive = receive};

static void source_free(struct source *source)
{
    buf_free(&source->link.input);
}
#define cleanup_source __attribute__((cleanup(source_free)))

static void check_passed_on(const struct buf *written, const struct reply_head *original,
                            const struct target *target)
{
    struct error err;
    struct link link = {.input = *written, .ended = true};
    cleanup_buf struct buf lines = {0};
    struct reply_head head = {0};
    /* The fields that we add may take it past our own limits. */
    if (written->length > HEAD_MAX_BYTES || original->count + 2 > HEAD_MAX_FIELDS)
        return;
    REQUIRE(link_read_lines(&link, &lines, NO_DEADLINE, &err) == 0);
    REQUIRE(link.taken == written->length && syntax_read_fields(&lines, &head, &err) == 0);
    REQUIRE(head.length == original->length && head.chunked == original->chunked);
    REQUIRE(!head.chunked || head.length == LENGTH_UNKNOWN);
    REQUIRE(!syntax_find_field(&head, "Proxy-Authorization"));

    size_t hosts = 0;
    for (size_t i = 0; target && i < head.count; i++) {
        const char *value = head.fields[i].value;
        struct target host;
        if (strcasecmp(head.fields[i].name, "Host") != 0)
            continue;
        REQUIRE(target_parse(value, strlen(value), 80, &host, &err) == 0);
        REQUIRE(strcmp(host.host, target->host) == 0 && host.port == target->port);
        hosts++;
    }
    REQUIRE(!target || hosts == 1);
}

/* Rules judge the text, and the resolver must not take a name of ours for an address. */
static void check_target(const struct target *target)
{
    struct address address;
    REQUIRE(*target->host && target->port);
    REQUIRE(address_parse(target->host, &address) == target->is_address);
    if (target->is_address)
        REQUIRE(memcmp(address.bytes, target->address.bytes, sizeof address.bytes) == 0);
    else
        REQUIRE(!inet_aton(target->host, &(struct in_addr){0}));
}

static void read_request(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_source struct source source = {{.carrier = &carrier}, pieces};
    cleanup_buf struct buf lines = {0};
    struct proxy_request request;
    if (link_read_lines(&source.link, &lines, NO_DEADLINE, &err) < 0 ||
        request_read(&lines, &request, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        buf_puts(log, err.message);
        return;
    }
    check_target(&request.target);
    if (!request.is_tunnel) {
        request_write_head(&request, log);
        check_passed_on(log, &request.head, &request.target);
    }
    buf_printf(log, "%s %u", request.target.host, request.target.port);
}

void fuzz_proxy_request(struct span input)
{
    fuzz_any_split(input, read_request);
}

static void read_reply(struct pieces *pieces, struct buf *log)
{
    struct error err;
    cleanup_source struct source source = {{.carrier = &carrier}, pieces};
    cleanup_buf struct buf lines = {0}, line = {0};
    struct reply_head head;
    if (relay_read_final_head(&source.link, "websocket", &lines, &head, NO_DEADLINE, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        buf_puts(log, err.message);
        return;
    }
    REQUIRE(head.status == 101 || (head.status >= 200 && head.status <= 999));
    reply_write_head(buf_text(&lines), &head, log);
    check_passed_on(log, &head, NULL);

    int64_t size = 0;
    if (link_read_line(&source.link, &line, 100, NO_DEADLINE, &err) == 0 &&
        syntax_read_chunk_size(buf_text(&line), &size, &err) == 0)
        REQUIRE(size >= 0 && size == strtoll(buf_text(&line), NULL, 16));
    buf_printf(log, "%" PRId64, size);
}

void fuzz_reply_head(struct span input)
{
    fuzz_any_split(input, read_reply);
}
