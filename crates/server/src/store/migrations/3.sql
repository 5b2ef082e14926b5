-- Like `usage`, it outlives its jobs.
CREATE TABLE listings (
    job INTEGER PRIMARY KEY,
    user TEXT NOT NULL,
    queue TEXT NOT NULL,
    name TEXT NOT NULL
) STRICT;
INSERT INTO listings
SELECT id, jobs.body ->> 'user', jobs.body ->> 'queue', specs.body ->> 'name'
FROM jobs JOIN specs ON job = id;

-- What a job's ended attempts have held, evenly from one time to another.
CREATE TABLE usage (
    job INTEGER,
    began INTEGER,
    ended INTEGER,
    -- Empty if there is none.
    model TEXT,
    is_borrowed INTEGER,
    is_reclaimed INTEGER,
    -- For each resource, its smallest units times milliseconds.
    body TEXT NOT NULL,
    PRIMARY KEY (job, began, ended, model, is_borrowed, is_reclaimed)
) STRICT, WITHOUT ROWID;
CREATE INDEX usage_by_end ON usage (ended);

-- A queue's amounts, whenever they have changed.
CREATE TABLE samples (
    queue TEXT,
    at INTEGER,
    body TEXT NOT NULL,
    PRIMARY KEY (queue, at)
) STRICT, WITHOUT ROWID;

-- Finished jobs for which the hook has yet to run to its end.
CREATE TABLE hooks (id INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL) STRICT;

-- Only the HTTP API's keys have a space, and only they are looked up with every submission.
CREATE INDEX specs_by_key ON specs (key) WHERE key GLOB '* *';
