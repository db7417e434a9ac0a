CREATE TABLE keys (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    hash text NOT NULL UNIQUE,
    hint text NOT NULL,
    jobs_per_day integer,
    -- Counted here, not from jobs, so that deleting a job gives no quota back.
    counted_day date,
    counted_jobs integer NOT NULL DEFAULT 0,
    counted_calls integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now()
);

ALTER TABLE jobs ADD idempotency_key text, ADD request_hash text;
CREATE UNIQUE INDEX ON jobs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;
