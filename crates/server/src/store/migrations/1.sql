-- Each `body` is JSON. Other columns are there to be searched.

CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- AUTOINCREMENT remembers the highest id after its job is deleted.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    state TEXT NOT NULL,
    finished INTEGER,
    mark INTEGER,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_finish ON jobs (finished);

-- Apart from `jobs`, which is rewritten far more often.
CREATE TABLE specs (
    job INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    -- JSON, or null for the server's own user.
    account TEXT,
    environment INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX specs_by_environment ON specs (environment);

-- Jobs submitted one after another share a row if they can.
CREATE TABLE environments (id INTEGER PRIMARY KEY, body TEXT NOT NULL) STRICT;

CREATE TABLE lines (
    job INTEGER,
    task INTEGER,
    body TEXT NOT NULL,
    PRIMARY KEY (job, task)
) STRICT, WITHOUT ROWID;

-- Only those that have ended. Running ones are part of their job.
CREATE TABLE attempts (
    job INTEGER,
    task INTEGER,
    number INTEGER,
    state TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (job, task, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_without_success ON attempts (job, state DESC, task)
WHERE state != 'succeeded';

-- Those of other machines. One that is gone keeps only its name, for the attempts that ran there.
CREATE TABLE nodes (id INTEGER PRIMARY KEY, name TEXT NOT NULL, body TEXT) STRICT;

-- A body has the digest of its secret, and never the secret.
CREATE TABLE tokens (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL) STRICT;
