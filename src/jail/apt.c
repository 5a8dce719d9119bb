/* Giving a skeleton apt's folders, configuration and sources. */
#include "jail/apt.h"

#include <string.h>

#include "base/io.h"
#include "base/util.h"
#include "jail/skeleton.h"

#define OS_RELEASE_MAX_BYTES (64 * KIB)

#if defined(__x86_64__) || defined(__i386__)
#define UBUNTU "archive.ubuntu.com/ubuntu"
#else
#define UBUNTU "ports.ubuntu.com/ubuntu-ports"
#endif

extern const struct embedded_file apt_files[]; /* from src/jail/apt/ */

static const struct {
    const char *system, *archive, *suffix, *components;
} sources[] = {
    {"debian", "deb.debian.org/debian", "", "main"},
    {"debian", "deb.debian.org/debian", "-updates", "main"},
    {"debian", "deb.debian.org/debian-security", "-security", "main"},
    {"ubuntu", UBUNTU, "", "main universe"},
    {"ubuntu", UBUNTU, "-updates", "main universe"},
    {"ubuntu", UBUNTU, "-security", "main universe"},
};

static const char *const folders[] = {
    "etc/apt/preferences.d",          "etc/apt/sources.list.d",
    "var/cache/apt/archives/partial", "var/lib/apt/lists/partial",
    "var/lib/dpkg/alternatives",      "var/lib/dpkg/triggers",
    "var/lib/dpkg/updates",           "var/log/apt",
};

/* `key` begins with a line break, as `text` does. */
static void read_word(const char *text, const char *key, struct buf *out)
{
    const char *value = strstr(text, key);
    value = value ? value + strlen(key) : "";
    value += *value == '"';
    buf_append(out, value, strspn(value, "abcdefghijklmnopqrstuvwxyz"));
}

static void list_sources(struct buf *out)
{
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf system = {0};
    cleanup_buf struct buf release = {0};
    struct error ignored;
    buf_puts(&text, "\n");
    io_read_file(AT_FDCWD, "/etc/os-release", OS_RELEASE_MAX_BYTES, &text, &ignored);
    read_word(buf_text(&text), "\nID=", &system);
    read_word(buf_text(&text), "\nVERSION_CODENAME=", &release);
    for (size_t i = 0; release.length && i < ARRAY_SIZE(sources); i++)
        if (strcmp(sources[i].system, buf_text(&system)) == 0)
            buf_printf(out,
                       "deb [signed-by=/usr/share/keyrings/%s-archive-keyring.gpg] http://%s %s%s "
                       "%s\n",
                       sources[i].system, sources[i].archive, release.data, sources[i].suffix,
                       sources[i].components);
}

int apt_prepare(int root, struct error *err)
{
    cleanup_buf struct buf list = {0};
    list_sources(&list);
    if (!list.length)
        return buf_check(&list, err);
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (io_make_dirs(root, folders[i], 0755, err) < 0)
            return -1;
    for (const struct embedded_file *file = apt_files; file->path; file++)
        if (skeleton_write_file(root, file->path, file->data, file->size, 0644, err) < 0)
            return -1;
    return skeleton_write_file(root, "etc/apt/sources.list", list.data, list.length, 0644, err);
}
