-- Unlogged: a crash empties it, and writing to it never waits for the disk.
CREATE UNLOGGED TABLE cache (
    key bytea PRIMARY KEY,
    value jsonb,
    page_id text COLLATE "C" REFERENCES pages ON DELETE CASCADE,
    stored_at timestamptz NOT NULL DEFAULT '-infinity',
    expires_at timestamptz NOT NULL DEFAULT now(),
    -- The step that is fetching it, so that others wait and do not fetch it too.
    claimed_by bigint,
    claimed_attempt integer,
    held_until timestamptz NOT NULL DEFAULT '-infinity',
    error jsonb,
    failed_at timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE INDEX ON cache (page_id);
CREATE INDEX ON cache (expires_at);
