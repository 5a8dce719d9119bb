/* Templates as they lie in the state folder, and reading them. template/store.h changes them.
 *
 *     templates/                 0755. Outside data/, so a service that has dropped root can read
 *                                the descriptions through a descriptor, and can change nothing.
 *               default          the default's name, on one line; without it the default is "host"
 *               names/NAME       a description, as JSON; replaced by a rename
 *               layers/          0700, which keeps the host's users away from set-uid files
 *               layers/ID/       0755; a tree that starts at "/", and never changes
 *
 * A template is a stack of layers, each fit to be a lower layer of an overlay with `userxattr`.
 * Either the lowest is an image's whole root, or the stack lies over what "host" has: the skeleton
 * and the host's /usr. Only layers that lie over something hold whiteouts and opaque folders. In
 * every layer "usr" is a real folder that is not opaque, so "/" and "/usr" can be mounted apart.
 * Layers hold no devices, and no extended attribute but the mark of an opaque folder. They may hold
 * home/user, with an image's WORKDIR and what pip and npm install without root. Anything
 * else in them is untrusted: "proc", "etc" or "opt" may be missing, or be a link.
 *
 * In root's state folder, files have the owners that a jail is to see, 0 to 65535, as the host's
 * /usr does, so the same idmap fits. In an ordinary user's, all is that user's and none is set-uid.
 *
 * Whoever mounts a layer holds it (template_hold), and a layer is removed only when no description
 * names it and nobody holds it. The folders themselves are never replaced, so one read-only bind
 * of templates/ shows all that is added later. Any thread may call these functions. */
#pragma once

#include "base/json.h"

#define TEMPLATE_FORMAT 1
#define TEMPLATES_DIR "templates"
#define TEMPLATE_NAMES_DIR "names"
#define TEMPLATE_LAYERS_DIR "layers"
#define TEMPLATE_DEFAULT_FILE "default"
#define TEMPLATE_OPAQUE_XATTR "user.overlay.opaque"

/* Names that are always there. */
#define TEMPLATE_HOST "host"       /* the host's /usr, with no layer */
#define TEMPLATE_DEFAULT "default" /* stands for whichever is the default */

#define TEMPLATE_NAME_SIZE 49   /* a name has 1 to 48 of a-z, 0-9, "-", "_" and "." */
#define TEMPLATE_DIGEST_SIZE 33 /* 32 hex digits */
#define TEMPLATE_MAX_LAYERS 8
#define TEMPLATE_MAX_VARIABLES 128
#define TEMPLATE_MAX_ENV_BYTES 16384 /* all of them together, each with its NUL */
#define TEMPLATE_MAX_PRELOAD_BYTES 511
#define TEMPLATE_MAX_PATH_BYTES 255 /* of WORKDIR, and of an interpreter */

/* Zero-initialise it. Its strings are UTF-8, and belong to `description`. */
struct template_info {
    json_t *description;
    char name[TEMPLATE_NAME_SIZE]; /* never "default" */
    const char *revision;          /* a digest of all that follows; "" for "host" */
    bool over_host;
    size_t layer_count;
    const char *layers[TEMPLATE_MAX_LAYERS];     /* their IDs, the highest first */
    const char *env[TEMPLATE_MAX_VARIABLES + 1]; /* the image's ENV as NAME=VALUE; ends in NULL */
    const char *workdir;                         /* a second place of the home folder, or "" */
    const char *preload; /* in the form of SANDBOX_PYTHON_PRELOAD; NULL means that setting */
    /* Where the image has them, by its PATH; "" if it has none. NULL over the host: as there. */
    const char *python, *node, *bash;
};

void template_free(struct template_info *info);
#define cleanup_template __attribute__((cleanup(template_free)))

int template_check_name(const char *name, struct error *err);

/* `trusted` is SANDBOX_TRUSTED_TEMPLATES. */
bool template_is_trusted(const char *trusted, const char *name);

/* Opens templates/ in the state folder `state`, and makes what is missing of it. */
int templates_open(int state, struct error *err);

/* Below, `dir` is templates/, or -1 where there is no state folder and so only "host". */

/* Reads what `name` means now. It costs a small file or two, so ask again rather than remember.
 * An unknown name is ERROR_NOT_FOUND, with a message for the user. */
int template_read(int dir, const char *name, struct template_info *info, struct error *err);

/* Takes over `description`, even when it fails. */
int template_parse(json_t *description, const char *name, struct template_info *info,
                   struct error *err);

/* Gives a sorted array of every name, with "host" and without "default". The caller owns it. */
int template_names(int dir, json_t **names, struct error *err);

/* Descriptors of a template's layers, in its order, which keep them from being removed. They are
 * locks on the open folders, so they last while any copy is open, and a crash leaves none. */
struct template_hold {
    size_t count;
    int layers[TEMPLATE_MAX_LAYERS];
};

/* template_read and a hold, as one step. Only the state folder's owner can. */
int template_hold(int dir, const char *name, struct template_info *info, struct template_hold *hold,
                  struct error *err);
void template_release(struct template_hold *hold);
#define cleanup_template_hold __attribute__((cleanup(template_release)))
