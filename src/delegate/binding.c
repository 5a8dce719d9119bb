/* Choosing among tools, by pattern and by keyword. */
#include "delegate/binding.h"

#include <fnmatch.h>
#include <string.h>

#include "base/util.h"

#define QUERY_MAX_WORDS 16
#define WORD_SEPARATORS " \t\r\n,.;:?*\"'_-/"

static const char *name_at(const json_t *items, size_t index)
{
    return json_get_text(json_array_get(items, index), "name");
}

size_t binding_select(const json_t *reachable, const json_t *patterns, size_t max_bytes,
                      json_t *bound)
{
    cleanup_json json_t *seen = json_object();
    size_t left_out = 0;
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_c_string(json_array_get(patterns, i));
        for (size_t j = 0; pattern && j < json_array_size(reachable); j++) {
            const char *name = name_at(reachable, j);
            if (fnmatch(pattern, name, 0) != 0 || json_object_get(seen, name))
                continue;
            json_object_set_new(seen, name, json_true());
            size_t bytes = json_dumpb(json_array_get(reachable, j), NULL, 0, JSON_COMPACT);
            if (bytes > max_bytes || json_array_size(bound) == BINDING_MAX_TOOLS) {
                left_out++;
                continue;
            }
            max_bytes -= bytes;
            json_array_append(bound, json_array_get(reachable, j));
        }
    }
    return left_out;
}

bool binding_covers(const json_t *tools, const char *pattern)
{
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (fnmatch(pattern, name_at(tools, i), 0) == 0)
            return true;
    return false;
}

json_t *binding_find(const json_t *items, const char *name)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (strcmp(name_at(items, i), name) == 0)
            return json_array_get(items, i);
    return NULL;
}

struct match {
    size_t index;
    int score;
};

static int best_first(const void *one, const void *other)
{
    const struct match *a = one, *b = other;
    return a->score != b->score ? b->score - a->score
                                : (a->index > b->index) - (a->index < b->index);
}

void binding_search(const json_t *items, const char *query, json_t *found)
{
    cleanup_free char *copy = strdup(query);
    const char *words[QUERY_MAX_WORDS];
    size_t count = 0;
    for (char *rest = copy; rest && count < QUERY_MAX_WORDS;)
        if (*(words[count] = strsep(&rest, WORD_SEPARATORS)))
            count++;

    cleanup_buf struct buf matches = {0};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *description = json_get_text(json_array_get(items, i), "description");
        struct match match = {i, 0};
        for (size_t j = 0; j < count; j++)
            match.score += strcasestr(name_at(items, i), words[j]) ? 2
                           : strcasestr(description, words[j])     ? 1
                                                                   : 0;
        if (match.score || !count)
            buf_append(&matches, &match, sizeof match);
    }
    buf_sort(&matches, sizeof(struct match), best_first);
    for (size_t i = 0; i < BUF_COUNT(&matches, struct match); i++)
        json_array_append(found, json_array_get(items, BUF_ITEMS(&matches, struct match)[i].index));
}
