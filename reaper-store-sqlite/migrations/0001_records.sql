CREATE TABLE reaper_head (
    schema_version INTEGER NOT NULL,
    revision INTEGER NOT NULL
) STRICT;

INSERT INTO reaper_head VALUES (0, 0);

-- A live record that was deleted keeps its row, with no value, so that other leaders learn of it.
CREATE TABLE reaper_records (
    key TEXT PRIMARY KEY,
    live INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    value TEXT
) STRICT;

CREATE INDEX reaper_records_by_revision ON reaper_records (revision);
CREATE INDEX reaper_records_present ON reaper_records (revision) WHERE live AND value IS NOT NULL;
