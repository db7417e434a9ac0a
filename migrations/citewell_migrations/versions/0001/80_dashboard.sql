CREATE TABLE sessions (
    hash text PRIMARY KEY,
    key_id text COLLATE "C" REFERENCES keys ON DELETE CASCADE,
    -- For the admin, whose key has no row: a hash of the token and that key, so that a new key ends the session.
    admin_proof text,
    expires_at timestamptz NOT NULL
);

CREATE TABLE sign_in_links (
    hash text PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

CREATE TABLE shares (
    job_id text COLLATE "C" PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- Kept as it is, so that the link can be shown again. It opens only what this database holds anyway.
    token text NOT NULL UNIQUE
);

-- One row, so that one number says whether anything changed.
CREATE TABLE stored_settings (
    version bigint NOT NULL,
    plain jsonb NOT NULL,
    sealed jsonb NOT NULL
);
INSERT INTO stored_settings VALUES (0, '{}', '{}');

-- For the fleet page's last hour.
CREATE INDEX ON steps (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX ON steps (changed_at) WHERE errors <> '[]';
CREATE INDEX ON model_calls (at);
