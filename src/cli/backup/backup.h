/* A backup of a state folder. It is a pax archive of paths from that folder, between two marks:
 *
 *     berth-backup-1
 *     key  templates/default  templates/names/NAME  templates/layers/ID/...
 *     data/records.db  data/blobs/XX/KEY
 *     end
 *
 * Only layers have owners and modes that matter, and they are those that a jail is to see. */
#pragma once

#include "base/error.h"
#include "template/template.h"

#define BACKUP_MARK_PREFIX "berth-backup-"
#define BACKUP_FIRST_MARK BACKUP_MARK_PREFIX "1"
#define BACKUP_LAST_MARK "end"
#define BACKUP_LAYERS TEMPLATES_DIR "/" TEMPLATE_LAYERS_DIR "/"

/* Writes one to `out`. Root ends as the owner of data/, so call it in a process of its own. A blob
 * that was missing is ERROR_DAMAGED, and the archive is then whole but for that. */
int backup_pack(int state, int out, struct error *err);

/* Unpacks one into the empty folder `dir`, which becomes the working directory. */
int backup_unpack(int in, int dir, struct error *err);
