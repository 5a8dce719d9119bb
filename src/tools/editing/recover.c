/* A diff of lines, by Myers's greedy algorithm, and the rules for trusting it. */
#include "tools/editing/recover.h"

#include <string.h>
#include <xxhash.h>

#include "base/util.h"

#define MAX_DIFFERENCES 2000 /* lines removed or added; the trace grows with its square */
#define MAX_BYTES_COMPARED ((int64_t)256 << 20)
#define COMPARISON_COST 8

/* The part of two texts between what they share at either end. A point (x, y) has x lines of the
 * one and y of the other behind it, and lies on the diagonal x - y. */
struct diff {
    const struct text *stored, *live;
    size_t skipped;
    int width, height;
    int *trace; /* the furthest x, for each number of differences and each diagonal */
};

static int *furthest(const struct diff *diff, int differences, int diagonal)
{
    return &diff->trace[differences * (differences + 1) / 2 + (diagonal + differences) / 2];
}

static int previous_diagonal(const struct diff *diff, int differences, int diagonal)
{
    bool added = diagonal == -differences ||
                 (diagonal != differences && *furthest(diff, differences - 1, diagonal - 1) <
                                                 *furthest(diff, differences - 1, diagonal + 1));
    return added ? diagonal + 1 : diagonal - 1;
}

/* The x at which the best path enters the diagonal. */
static int entry(const struct diff *diff, int differences, int diagonal)
{
    if (!differences)
        return 0;
    int previous = previous_diagonal(diff, differences, diagonal);
    return *furthest(diff, differences - 1, previous) + (previous < diagonal);
}

static void trace_back(const struct diff *diff, int differences, int diagonal, uint32_t *map)
{
    for (; differences >= 0; differences--) {
        int end = *furthest(diff, differences, diagonal);
        for (int x = entry(diff, differences, diagonal) + 1; x <= end; x++)
            map[diff->skipped + (size_t)x] = (uint32_t)diff->skipped + (uint32_t)(x - diagonal);
        if (differences)
            diagonal = previous_diagonal(diff, differences, diagonal);
    }
}

static void search(const struct diff *diff, uint32_t *map)
{
    int64_t allowance = MAX_BYTES_COMPARED;
    for (int differences = 0; differences <= MAX_DIFFERENCES; differences++) {
        for (int diagonal = -differences; diagonal <= differences; diagonal += 2) {
            int x = entry(diff, differences, diagonal);
            for (; x < diff->width && x - diagonal < diff->height; x++) {
                size_t line = diff->skipped + (size_t)x + 1;
                allowance -= (int64_t)text_line(diff->stored, line).length + COMPARISON_COST;
                if (!text_lines_equal(diff->stored, line, diff->live,
                                      diff->skipped + (size_t)(x - diagonal) + 1))
                    break;
            }
            *furthest(diff, differences, diagonal) = x;
            if (x >= diff->width && x - diagonal >= diff->height) {
                trace_back(diff, differences, diagonal, map);
                return;
            }
            if (allowance < 0)
                return;
        }
    }
}

int recover_map(const struct text *stored, const struct text *live, struct buf *map,
                struct error *err)
{
    size_t size = (stored->count + 1) * sizeof(uint32_t);
    cleanup_free int *trace =
        calloc((MAX_DIFFERENCES + 1) * (MAX_DIFFERENCES + 2) / 2, sizeof(int));
    if (!trace || !buf_reserve(map, size))
        return error_no_memory(err);
    uint32_t *lines = memset(map->data, 0, size);
    buf_grow(map, size);

    size_t head = 0;
    size_t old = stored->count;
    size_t new = live->count;
    for (; head < MIN(old, new) && text_lines_equal(stored, head + 1, live, head + 1); head++)
        lines[head + 1] = (uint32_t)head + 1;
    for (; head < MIN(old, new) && text_lines_equal(stored, old, live, new); old--, new --)
        lines[old] = (uint32_t) new;
    if (head < MIN(old, new))
        search(&(struct diff){stored, live, head, (int)(old - head), (int)(new - head), trace},
               lines);
    return 0;
}

static uint64_t hash_line(const struct text *text, size_t number)
{
    struct span line = text_line(text, number);
    return XXH3_64bits(line.data, line.length);
}

struct sighting {
    uint64_t hash;
    size_t times;
};

static int compare_sightings(const void *one, const void *other)
{
    uint64_t left = ((const struct sighting *)one)->hash;
    uint64_t right = ((const struct sighting *)other)->hash;
    return (left > right) - (left < right);
}

/* Whether each of the lines occurs just once in each text, where it is known to occur. */
static bool all_unique(struct buf *sightings, const struct text *stored, const struct text *live)
{
    const struct text *texts[] = {stored, live};
    buf_sort(sightings, sizeof(struct sighting), compare_sightings);
    for (size_t i = 0; sightings->length && i < ARRAY_SIZE(texts); i++) {
        for (size_t line = 1; line <= texts[i]->count; line++) {
            struct sighting key = {.hash = hash_line(texts[i], line)};
            struct sighting *found = buf_search(sightings, &key, sizeof key, compare_sightings);
            if (found && ++found->times > ARRAY_SIZE(texts))
                return false;
        }
    }
    return true;
}

static bool moved_by(const struct buf *map, size_t line, int64_t offset)
{
    uint32_t now = line < BUF_COUNT(map, uint32_t) ? BUF_ITEMS(map, uint32_t)[line] : 0;
    return now && now - (int64_t)line == offset;
}

/* The neighbours of a run of targeted lines are those on either side of it. If only one of two
 * agrees, the run's lines must be unique, and are added to `doubted`. */
static bool run_holds(const struct text *stored, const struct buf *map, struct line_range run,
                      int64_t offset, struct buf *doubted)
{
    int neighbours = (run.first > 1) + (run.last < stored->count);
    int agreeing = moved_by(map, run.first - 1, offset) + moved_by(map, run.last + 1, offset);
    for (size_t line = run.first; line <= run.last; line++) {
        if (!moved_by(map, line, offset))
            return false;
        if (agreeing < neighbours)
            buf_append(doubted, &(struct sighting){hash_line(stored, line), 0},
                       sizeof(struct sighting));
    }
    return agreeing > 0;
}

int recover_section(struct patch *patch, size_t section, const struct text *stored,
                    const struct text *live, const struct buf *map, int64_t *offset,
                    struct error *err)
{
    cleanup_buf struct buf targeted = {0};
    cleanup_buf struct buf doubted = {0};
    *offset = 0;
    PATCH_FOR_EACH (operation, patch, section) {
        if (!operation_has_target(operation))
            continue;
        struct line_range lines = operation->lines;
        *offset = BUF_ITEMS(map, uint32_t)[lines.first] - (int64_t)lines.first;
        for (size_t line = lines.first; line <= lines.last; line++)
            lines_add(&targeted, line);
    }
    for (size_t line = 1; line <= stored->count; line++) {
        size_t first = line;
        while (lines_have(&targeted, line))
            line++;
        if (line > first &&
            !run_holds(stored, map, (struct line_range){first, line - 1}, *offset, &doubted))
            return 0;
    }
    if (targeted.failed || doubted.failed)
        return error_no_memory(err);
    if (!all_unique(&doubted, stored, live))
        return 0;
    PATCH_FOR_EACH (operation, patch, section)
        if (operation_has_target(operation))
            operation->lines = (struct line_range){BUF_ITEMS(map, uint32_t)[operation->lines.first],
                                                   BUF_ITEMS(map, uint32_t)[operation->lines.last]};
    return 1;
}
