CREATE TABLE steps (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id text COLLATE "C" REFERENCES jobs ON DELETE CASCADE,
    batch_id text COLLATE "C",
    owner text NOT NULL,
    kind text NOT NULL,
    label text NOT NULL,
    input jsonb NOT NULL,
    priority smallint NOT NULL,
    -- delayed, ready, waiting, held, running, done, failed or cancelled
    state text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- Every claim raises this, so it tells the current attempt from one that lost its lease.
    attempt integer NOT NULL DEFAULT 0,
    ended_attempt integer NOT NULL DEFAULT 0,
    worker text,
    failures integer NOT NULL DEFAULT 0,
    crashes integer NOT NULL DEFAULT 0,
    holds integer NOT NULL DEFAULT 0,
    limited_since timestamptz,
    -- What a waiting step needs, and the permit that it was then handed.
    service text,
    tokens integer NOT NULL DEFAULT 0,
    granted jsonb,
    waiting_for text,
    result jsonb,
    error jsonb,
    -- [{attempt, at, code, message}], the latest few
    errors jsonb NOT NULL DEFAULT '[]',
    worked interval NOT NULL DEFAULT '0',
    run_after timestamptz NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    finished_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000);
CREATE INDEX ON steps (job_id, id);
CREATE INDEX ON steps (state, service) WHERE finished_at IS NULL;
CREATE INDEX ON jobs (id) WHERE status = 'running';
CREATE INDEX ON jobs (finished_at) WHERE finished_at IS NOT NULL;

-- A worker's row is the lease on all its running steps.
CREATE TABLE workers (
    id text PRIMARY KEY,
    host text NOT NULL,
    pid integer NOT NULL,
    interactive boolean NOT NULL,
    slots integer NOT NULL,
    running integer NOT NULL DEFAULT 0,
    draining boolean NOT NULL DEFAULT false,
    started_at timestamptz NOT NULL DEFAULT now(),
    alive_until timestamptz NOT NULL
);

CREATE TABLE held_batches (
    batch_id text COLLATE "C" PRIMARY KEY
);
