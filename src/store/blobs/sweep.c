/* Tying a store of blobs to its records, and sweeping it.
 *
 * To the wrong records every blob looks like a stray, and in the wrong store every snapshot looks
 * damaged. So the records hold a random id, and the store holds the same as a blob, the mark.
 * A folder is marked only on request: no write to it can land late, so it has no need of sweeps. */
#include <string.h>

#include "base/log.h"
#include "base/random.h"
#include "base/util.h"
#include "store/blobs/backend.h"
#include "store/records.h"

#define MARK_KEY "00000000000000000000000000000000"
#define PAGE_SIZE_KEYS 1000
#define ID_DOCUMENT "blobs_id"
#define BACKEND_DOCUMENT "blobs_backend" /* that of the last start; none means files */

enum mark {
    MARK_NONE,
    MARK_OURS,
    MARK_FOREIGN
};

static int read_mark(struct blobs *blobs, const struct buf *id, struct error *err)
{
    cleanup_buf struct buf mark = {0};
    if (blobs_get(blobs, MARK_KEY, KIB, &mark, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? MARK_NONE : -1;
    return id->length && strcmp(buf_text(&mark), id->data) == 0 ? MARK_OURS : MARK_FOREIGN;
}

/* Replicas that start together get one id, so it does not matter whose mark lands last. */
static int obtain_id(struct records *records, struct buf *id, struct error *err)
{
    char fresh[BLOB_KEY_SIZE];
    int found = records_document_get(records, ID_DOCUMENT, id, err);
    if (found)
        return found;
    if (random_hex(fresh, sizeof fresh, err) < 0 ||
        records_document_swap(records, ID_DOCUMENT, NULL, fresh, err) < 0)
        return -1;
    return records_document_get(records, ID_DOCUMENT, id, err);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int load_named(struct records *records, struct buf *named, struct error *err)
{
    if (records_blob_keys(records, named, err) < 0)
        return -1;
    buf_sort(named, BLOB_KEY_SIZE, compare_keys);
    return buf_check(named, err);
}

static bool is_named(const struct buf *named, const struct blob_entry *entry)
{
    return buf_search(named, entry->key.text, BLOB_KEY_SIZE, compare_keys);
}

/* Returns 1 if a store with no mark is as empty as the records, or is a copy of their blobs. */
static int fits(struct blobs *blobs, struct records *records, struct error *err)
{
    cleanup_buf struct buf named = {0};
    cleanup_buf struct buf cursor = {0};
    if (load_named(records, &named, err) < 0)
        return -1;
    bool empty = true;
    for (int more = 1; more && (empty || named.length);) {
        cleanup_buf struct buf page = {0};
        if ((more = blobs_list(blobs, PAGE_SIZE_KEYS, &cursor, &page, err)) < 0)
            return -1;
        for (size_t i = 0; i < BUF_COUNT(&page, struct blob_entry); i++)
            if (is_named(&named, &BUF_ITEMS(&page, struct blob_entry)[i]))
                return 1;
        empty = empty && !page.length;
    }
    return empty && !named.length;
}

static int write_mark(struct blobs *blobs, const struct buf *id, struct error *err)
{
    cleanup_buf struct buf keys = {0};
    buf_append(&keys, MARK_KEY, sizeof MARK_KEY);
    return blobs_put(blobs, MARK_KEY, id->data, id->length, err) < 0
               ? -1
               : blobs_sync(blobs, &keys, err);
}

static int refuse(const struct blobs *blobs, int mark, const char *last, struct error *err)
{
    const char *backend = blobs->backend->name;
    if (mark == MARK_FOREIGN)
        return error_set(err, ERROR_CONFLICT,
                         "the blobs in the %s backend belong to other records. Check "
                         "SANDBOX_DATABASE_URL and the state folder, or give this service its own "
                         "SANDBOX_DEPLOYMENT_ID. To give those blobs up for deletion, start once "
                         "with SANDBOX_WORKSPACE_ADOPT=true",
                         backend);
    return error_set(
        err, ERROR_CONFLICT,
        "the %s backend does not hold the blobs of these records, which were last used "
        "with the %s backend. Check SANDBOX_WORKSPACE_BACKEND, its URL and "
        "SANDBOX_DEPLOYMENT_ID, or copy the blobs over. To go on without them, start "
        "once with SANDBOX_WORKSPACE_ADOPT=true",
        backend, last);
}

static int ensure_marked(struct blobs *blobs, struct records *records, const char *last,
                         struct error *err)
{
    cleanup_buf struct buf id = {0};
    int mark = obtain_id(records, &id, err) < 0 ? -1 : read_mark(blobs, &id, err);
    if (mark < 0)
        return -1;
    /* Written again, so that a key that may not write is found out now. */
    if (mark == MARK_OURS || blobs->settings->workspace_adopt)
        return write_mark(blobs, &id, err);
    int fitting = mark == MARK_NONE ? fits(blobs, records, err) : 0;
    if (fitting)
        return fitting < 0 ? -1 : write_mark(blobs, &id, err);
    /* Another replica may have marked it and begun to work while we looked. */
    if ((mark = read_mark(blobs, &id, err)) < 0)
        return -1;
    return mark == MARK_OURS ? 0 : refuse(blobs, mark, last, err);
}

int blobs_bind(struct blobs *blobs, struct records *records, struct error *err)
{
    cleanup_buf struct buf document = {0};
    if (records_document_get(records, BACKEND_DOCUMENT, &document, err) < 0)
        return -1;
    const char *last = document.length ? document.data : blob_files.name;
    bool switched = strcmp(last, blobs->backend->name) != 0;
    if (blobs->settings->workspace_adopt)
        log_warn("SANDBOX_WORKSPACE_ADOPT is set, so nothing checks that the blobs and the records "
                 "belong together; unset it before the next start");
    else if (!switched && !blobs_are_remote(blobs))
        return 0;
    if (ensure_marked(blobs, records, last, err) < 0)
        return -1;
    return switched ? records_document_put(records, BACKEND_DOCUMENT, blobs->backend->name, err)
                    : 0;
}

static bool is_over(const struct blob_sweep *sweep)
{
    return sweep->removed >= BLOBS_SWEEP_MAX ||
           (sweep->should_stop && sweep->should_stop(sweep->context));
}

/* A record comes before its blob and no key is used twice, so a blob that `named` lacks is a stray
 * or is younger than this sweep. */
static int remove_strays(struct blobs *blobs, const struct buf *named, struct blob_sweep *sweep,
                         struct error *err)
{
    cleanup_buf struct buf cursor = {0};
    for (int more = 1; more && !is_over(sweep);) {
        cleanup_buf struct buf page = {0};
        if ((more = blobs_list(blobs, PAGE_SIZE_KEYS, &cursor, &page, err)) < 0)
            return -1;
        for (size_t i = 0; i < BUF_COUNT(&page, struct blob_entry) && !is_over(sweep); i++) {
            const struct blob_entry *entry = &BUF_ITEMS(&page, struct blob_entry)[i];
            if (entry->written_at > sweep->now - BLOBS_STRAY_AGE_MS || is_named(named, entry) ||
                strcmp(entry->key.text, MARK_KEY) == 0)
                continue;
            if (!sweep->dry_run && blobs_delete(blobs, entry->key.text, err) < 0)
                return -1;
            sweep->removed++;
        }
    }
    return 0;
}

/* Returns 1 if the store may be swept, or 0 for a folder that was never marked. */
static int check_mark(struct blobs *blobs, struct records *records, struct error *err)
{
    cleanup_buf struct buf id = {0};
    if (records_document_get(records, ID_DOCUMENT, &id, err) < 0)
        return -1;
    int mark = read_mark(blobs, &id, err);
    if (mark < 0)
        return -1;
    if (mark == MARK_OURS || (mark == MARK_NONE && !blobs_are_remote(blobs)))
        return mark == MARK_OURS;
    return error_set(err, ERROR_CONFLICT,
                     "the store does not bear the mark of these records, so nothing in it is "
                     "deleted");
}

int blobs_sweep(struct blobs *blobs, struct records *records, struct blob_sweep *sweep,
                struct error *err)
{
    cleanup_buf struct buf named = {0};
    int marked = check_mark(blobs, records, err);
    /* And again after the names, in case the database was exchanged as they were read. */
    if (marked > 0)
        marked = load_named(records, &named, err) < 0 ? -1 : check_mark(blobs, records, err);
    return marked > 0 ? remove_strays(blobs, &named, sweep, err) : marked;
}
