-- What an application adds to its job. Only the front end for Spark reads `notes`.
CREATE TABLE applications (
    job INTEGER PRIMARY KEY,
    -- The front end has yet to see its job finish.
    is_open INTEGER NOT NULL,
    outline TEXT NOT NULL,
    notes TEXT NOT NULL
) STRICT;
CREATE INDEX applications_by_openness ON applications (is_open);
