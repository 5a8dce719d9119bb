-- The latest few revisions of each plugin. A row is never changed.
CREATE TABLE plugin_revisions (
    plugin TEXT NOT NULL,
    revision INTEGER NOT NULL,
    digest TEXT NOT NULL,
    summary TEXT NOT NULL, -- a JSON object
    PRIMARY KEY (plugin, revision)
);

-- All the files of a package, for as long as a revision has its digest.
CREATE TABLE plugin_bundles (digest TEXT PRIMARY KEY, bundle BLOB NOT NULL);

-- The skills of each plugin's latest revision.
CREATE TABLE skills (name TEXT PRIMARY KEY, plugin TEXT NOT NULL, instructions TEXT NOT NULL);
