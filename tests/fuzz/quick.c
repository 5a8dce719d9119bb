/* The targets without libFuzzer: the same mutations of their seeds each time.
 *
 *     quick                          lists the targets
 *     quick TARGET                   prints the seed that it makes, if any
 *     quick TARGET ROUNDS [FILE...]  runs that seed and the files, and then mutations of them */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "fuzz.h"

static void read_seed(const char *path, struct buf *seed)
{
    FILE *file = fopen(path, "rbe");
    REQUIRE(file);
    char piece[4096];
    for (size_t got; (got = fread(piece, 1, sizeof piece, file));)
        buf_append(seed, piece, got);
    fclose(file);
}

/* Puts something in the place of up to a few bytes. */
static void mutate(struct buf *input, const struct buf *donor, uint64_t *random)
{
    static const char telling[] = "\r\n\t \"\\,:;=-.019[]{}\x01\x7f\x80\xc3\xff";
    size_t at = fuzz_below(random, input->length + 1);
    size_t from = fuzz_below(random, donor->length + 1);
    size_t length = fuzz_below(random, 24);
    size_t removed = 1;
    cleanup_buf struct buf old = *input;
    *input = (struct buf){0};
    buf_append(input, buf_text(&old), at);
    switch (fuzz_below(random, 8)) {
    case 0:
        removed = length;
        break;
    case 1:
        removed = length < 4 ? old.length : 1;
        break;
    case 2:
        buf_append(input, buf_text(donor) + from, MIN(length, donor->length - from));
        removed = 0;
        break;
    case 3:
    case 4:
        buf_append(input, &telling[fuzz_below(random, sizeof telling)], 1);
        removed = length % 2;
        break;
    default:
        buf_append(input, &(char){(char)(buf_text(&old)[at] ^ 1 << length % 8)}, 1);
    }
    at = MIN(at + removed, old.length);
    buf_append(input, buf_text(&old) + at, old.length - at);
}

/* On a copy with nothing behind it, so that a sanitizer sees a read past the end. */
static void run(const struct fuzz_target *target, const struct buf *input)
{
    cleanup_free char *copy = malloc(MAX(input->length, 1));
    REQUIRE(copy && !input->failed);
    memcpy(copy, buf_text(input), input->length);
    target->run((struct span){copy, input->length});
}

static void run_mutations(const struct fuzz_target *target, const struct buf *seeds, size_t count,
                          long rounds)
{
    uint64_t random = 1;
    for (long round = 0; round < rounds; round++) {
        const struct buf *seed = &seeds[fuzz_below(&random, count)];
        cleanup_buf struct buf input = {0};
        buf_append(&input, buf_text(seed), seed->length);
        for (size_t left = 1 + fuzz_below(&random, 3); left; left--)
            mutate(&input, &seeds[fuzz_below(&random, count)], &random);
        run(target, &input);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
            puts(target->name);
        return 0;
    }
    const struct fuzz_target *target = fuzz_find(argv[1]);
    cleanup_free struct buf *seeds = calloc((size_t)argc, sizeof *seeds);
    size_t count = 0;
    REQUIRE(seeds);
    if (target->make_seed)
        target->make_seed(&seeds[count++]);
    for (int i = 3; i < argc; i++)
        read_seed(argv[i], &seeds[count++]);

    if (argc == 2) {
        fwrite(buf_text(seeds), 1, seeds->length, stdout);
    } else {
        REQUIRE(count);
        for (size_t i = 0; i < count; i++)
            run(target, &seeds[i]);
        run_mutations(target, seeds, count, strtol(argv[2], NULL, 10));
    }
    while (count)
        buf_free(&seeds[--count]);
    return 0;
}
