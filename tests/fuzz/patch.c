/* A patch, and after a line of ==== the file that it edits. Every other line of that is kept. */
#include <string.h>

#include "fuzz.h"
#include "tools/editing/splice.h"

#define DIVIDER "====\n"

static void check_kept(const struct text *old, size_t first, size_t last, const struct text *edited,
                       size_t there)
{
    for (size_t line = first; line <= last; line++, there++)
        REQUIRE(there <= edited->count &&
                span_equal(text_line(old, line), text_line(edited, there)));
}

static void apply(const struct patch *patch, size_t section, const struct text *old)
{
    struct error err;
    cleanup_text struct text edited = {0};
    cleanup_buf struct buf splices = {0};
    if (splice_check(patch, section, old, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID);
        return;
    }
    REQUIRE(splice_apply(patch, section, old, &edited, &splices, &err) == 0);
    /* Bytes that are kept may then be read otherwise: a last CR as part of the line end that now
     * follows it, and U+FEFF that has come to the start as a byte order mark. */
    if ((old->bytes.length && old->bytes.data[old->bytes.length - 1] == '\r') ||
        text_offset(&edited, 1) > text_offset(old, 1))
        return;
    size_t passed = 0, made = 0;
    for (size_t i = 0; i < BUF_COUNT(&splices, struct splice); i++) {
        const struct splice *splice = &BUF_ITEMS(&splices, struct splice)[i];
        REQUIRE(splice->gap >= passed && splice->gap + splice->removed <= old->count);
        check_kept(old, passed + 1, splice->gap, &edited, made + 1);
        made += splice->gap - passed + splice->added;
        passed = splice->gap + splice->removed;
    }
    check_kept(old, passed + 1, old->count, &edited, made + 1);
    REQUIRE(edited.count == made + old->count - passed);
}

void fuzz_patch(struct span input)
{
    struct error err;
    cleanup_text struct text old = {0};
    const char *divider = memmem(input.data, input.length, DIVIDER, strlen(DIVIDER));
    if (divider) {
        const char *file = divider + strlen(DIVIDER);
        buf_append(&old.bytes, file, (size_t)(span_end(input) - file));
        input.length = (size_t)(divider - input.data);
    }
    REQUIRE(text_index(&old, &err) == 0);

    cleanup_patch struct patch patch = {0};
    if (patch_parse(input, &patch, &err) < 0) {
        REQUIRE(err.kind == ERROR_INVALID || err.kind == ERROR_TOO_LARGE);
        return;
    }
    REQUIRE(patch.section_count && patch.section_count <= PATCH_MAX_FILES);
    PATCH_FOR_EACH (operation, &patch, PATCH_ANY_SECTION) {
        struct line_range lines = operation->lines;
        REQUIRE(operation->section < patch.section_count);
        REQUIRE(!operation_has_target(operation) ||
                (lines.first && lines.last - lines.first < PATCH_MAX_SPAN));
    }
    for (size_t i = 0; i < patch.section_count; i++)
        apply(&patch, i, &old);
}
