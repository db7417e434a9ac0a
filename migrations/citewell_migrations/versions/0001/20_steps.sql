CREATE TABLE steps (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id text COLLATE "C" REFERENCES jobs ON DELETE CASCADE,
    owner text NOT NULL,
    kind text NOT NULL,
    label text NOT NULL,
    input jsonb NOT NULL,
    priority smallint NOT NULL,
    -- delayed, ready, waiting, running, done, failed or cancelled
    state text NOT NULL,
    attempt integer NOT NULL DEFAULT 0,
    waiting_for text,
    result jsonb,
    error jsonb,
    run_after timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    finished_at timestamptz
);
CREATE INDEX ON steps (job_id, id);
