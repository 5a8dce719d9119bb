/* berth manual */
#include <string.h>

#include "base/embed.h"
#include "cli/manual/manual.h"

extern const struct embedded_file manual_files[];

static const struct embedded_file *find_file(const char *kind)
{
    const struct embedded_file *file = manual_files;
    while (file->path && strcmp(strchr(file->path, '.') + 1, kind) != 0)
        file++;
    return file->path ? file : NULL;
}

static int run(const struct invocation *call, struct error *err)
{
    const char *kind = call->operand_count ? call->operands[0] : "";
    const struct embedded_file *file = call->operand_count == 1 ? find_file(kind) : NULL;
    cleanup_buf struct buf text = {0};
    if (strcmp(kind, "words") == 0 && call->operand_count <= 2) {
        manual_put_words(call->operand_count == 2 ? call->operands[1] : NULL, &text);
        return command_print(&text, err);
    }
    if (!file)
        return command_misuse(call, "say man, bash, zsh, fish or words");

    bool is_page = strcmp(kind, "man") == 0;
    if (is_page)
        buf_puts(&text, ".TH BERTH 1 \"\" \"Berth " BERTH_VERSION "\"\n");
    buf_append(&text, file->data, file->size);
    if (is_page)
        manual_put_sections(&text);
    return command_print(&text, err);
}

const struct command manual_command = {
    .name = "manual",
    .operands = "(man | bash | zsh | fish | words [COMMAND])",
    .summary = "Print the man page, or a shell's completions",
    .details = "The completions call `words`, which lists what may come next.\n\n"
               "  berth manual man | man -l -\n"
               "  source <(berth manual bash)\n",
    .run = run,
};
