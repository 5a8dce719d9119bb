/* The records of plugins. */
#include "store/plugins.h"

#include <string.h>

#include "base/clock.h"
#include "store/db.h"

static void append_summary(const struct db_column *row, void *summaries)
{
    json_array_append_new(summaries, db_column_json(row, 0));
}

static int drop_revisions(struct db *db, const char *plugin, int64_t up_to)
{
    int dropped = db_run(db, "plugin_trim", VALUES(TEXT(plugin), INT(up_to)), NULL, NULL);
    return dropped > 0 && db_run(db, "plugin_bundles_collect", NULL, NULL, NULL) < 0 ? -1 : dropped;
}

static int replace_skills(struct db *db, const char *plugin, json_t *instructions,
                          struct error *err)
{
    if (db_run(db, "skills_delete", VALUES(TEXT(plugin)), NULL, NULL) < 0)
        return -1;
    const char *name;
    json_t *text;
    json_object_foreach (instructions, name, text) {
        cleanup_buf struct buf other = {0};
        int taken = db_run(db, "skill_plugin", VALUES(TEXT(name)), db_read_bytes, &other);
        if (taken > 0)
            return error_set(err, ERROR_CONFLICT,
                             "the plugin %s already has a skill named %s; rename the skill, or "
                             "run `berth plugin rm %s` first",
                             buf_text(&other), name, buf_text(&other));
        if (taken < 0 ||
            db_run(db, "skill_put", VALUES(TEXT(name), TEXT(plugin), TEXT(json_string_value(text))),
                   NULL, NULL) < 0)
            return -1;
    }
    return 0;
}

static int stamp(json_t *summary, int64_t revision, int64_t created_at, struct error *err)
{
    json_t *fields = json_pack("{s:I, s:I}", "revision", (json_int_t)revision, "created_at",
                               (json_int_t)created_at);
    return json_object_update_new(summary, fields) < 0 ? error_no_memory(err) : 0;
}

static int add_revision(struct db *db, json_t *summary, json_t *instructions,
                        const struct buf *bundle, struct error *err)
{
    const char *name = json_get_text(summary, "name");
    const char *digest = json_get_text(summary, "digest");
    cleanup_json json_t *found = json_array();
    int64_t plugins = 0;
    db_lock(db, "plugins", "");
    if (db_run(db, "plugin_list", VALUES(TEXT(name)), append_summary, found) < 0 ||
        db_run(db, "plugin_count", NULL, db_read_integer, &plugins) < 0)
        return -1;
    const json_t *latest = json_array_get(found, 0);
    int64_t revision = json_get_integer(latest, "revision");
    if (strcmp(json_get_text(latest, "digest"), digest) == 0)
        return stamp(summary, revision, json_get_integer(latest, "created_at"), err);
    if (!latest && plugins >= PLUGINS_MAX)
        return error_set(err, ERROR_TOO_LARGE, "there are %d plugins already; remove one first",
                         PLUGINS_MAX);

    cleanup_buf struct buf text = {0};
    if (stamp(summary, ++revision, clock_wall_ms(), err) < 0)
        return -1;
    json_append(&text, summary);
    if (buf_check(&text, err) < 0 || replace_skills(db, name, instructions, err) < 0 ||
        db_run(db, "plugin_put", VALUES(TEXT(name), INT(revision), TEXT(digest), TEXT(text.data)),
               NULL, NULL) < 0 ||
        db_run(db, "plugin_bundle_put", VALUES(TEXT(digest), BLOB(bundle->data, bundle->length)),
               NULL, NULL) < 0 ||
        drop_revisions(db, name, revision - PLUGIN_REVISIONS_KEPT) < 0)
        return -1;
    return 1;
}

int records_plugin_add(struct records *records, json_t *summary, json_t *instructions,
                       const struct buf *bundle, struct error *err)
{
    return DB_TRANSACTION(records, DB_SYNCED, err, add_revision, summary, instructions, bundle,
                          err);
}

int records_plugin_list(struct records *records, const char *name, json_t *summaries,
                        struct error *err)
{
    return db_once(records, DB_READ, "plugin_list", VALUES(TEXT(name)), append_summary, summaries,
                   err);
}

static int delete_plugin(struct db *db, const char *name, struct error *err)
{
    db_lock(db, "plugins", "");
    return replace_skills(db, name, NULL, err) < 0 ? -1 : drop_revisions(db, name, INT64_MAX);
}

int records_plugin_delete(struct records *records, const char *name, struct error *err)
{
    return DB_TRANSACTION(records, DB_SYNCED, err, delete_plugin, name, err);
}

int records_plugin_bundle(struct records *records, const char *digest, struct buf *bundle,
                          struct error *err)
{
    int found = db_once(records, DB_READ, bundle ? "plugin_bundle_get" : "plugin_bundle_find",
                        VALUES(TEXT(digest)), bundle ? db_read_bytes : NULL, bundle, err);
    return found > 0 && bundle && buf_check(bundle, err) < 0 ? -1 : found;
}

static void read_skill(const struct db_column *row, void *found)
{
    *(json_t **)found =
        json_pack("{s:o, s:s}", "plugin", db_column_json(row, 0), "instructions", row[1].data);
}

int records_skill_find(struct records *records, const char *name, json_t **found, struct error *err)
{
    int rows = db_once(records, DB_READ, "skill_get", VALUES(TEXT(name)), read_skill, found, err);
    return rows > 0 && !*found ? error_no_memory(err) : rows;
}
