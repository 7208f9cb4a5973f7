-- One row. Each commit locks it, so commits become visible in the order of their revisions.
CREATE TABLE reaper_head (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    schema_version bigint NOT NULL,
    revision bigint NOT NULL
);

INSERT INTO reaper_head (schema_version, revision) VALUES (0, 0);

-- A live record that was deleted keeps its row, with no value, so that other leaders learn of it.
CREATE TABLE reaper_records (
    key text COLLATE "C" PRIMARY KEY,
    live boolean NOT NULL,
    revision bigint NOT NULL,
    written_at bigint NOT NULL,
    value text
);

CREATE INDEX reaper_records_by_revision ON reaper_records (revision);

CREATE FUNCTION reaper_now() RETURNS bigint LANGUAGE sql VOLATILE
AS 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

-- A commit is one statement, so that a client that is cut off never holds the lock.
-- It gives no revision if the schema is newer than the caller's, or an expectation is stale.
CREATE FUNCTION reaper_commit(
    supported bigint,
    expected_keys text[], expected_revisions bigint[],
    keys text[], lives boolean[], contents text[],
    OUT found_schema bigint, OUT new_revision bigint
) LANGUAGE plpgsql AS $$
DECLARE
    latest bigint;
    moment bigint;
BEGIN
    SELECT schema_version, revision INTO found_schema, latest FROM reaper_head FOR UPDATE;
    IF found_schema > supported OR EXISTS (
        SELECT FROM unnest(expected_keys, expected_revisions) AS e (key, revision)
        WHERE e.revision <> coalesce(
            (SELECT r.revision FROM reaper_records AS r WHERE r.key = e.key AND r.value IS NOT NULL), 0)
    ) THEN
        RETURN;
    END IF;

    new_revision := latest + 1;
    moment := reaper_now();
    UPDATE reaper_head SET revision = new_revision;

    INSERT INTO reaper_records
    SELECT w.key, w.live, new_revision, moment, w.value
    FROM unnest(keys, lives, contents) AS w (key, live, value)
    WHERE w.live OR w.value IS NOT NULL
    ON CONFLICT (key) DO UPDATE
    SET revision = excluded.revision, written_at = excluded.written_at, value = excluded.value;

    DELETE FROM reaper_records WHERE key = ANY (ARRAY(
        SELECT w.key FROM unnest(keys, lives, contents) AS w (key, live, value)
        WHERE NOT w.live AND w.value IS NULL));

    PERFORM pg_notify('reaper', '');
END
$$;
