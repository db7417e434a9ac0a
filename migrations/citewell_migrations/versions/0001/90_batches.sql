CREATE TABLE batches (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    name text NOT NULL,
    options jsonb NOT NULL,
    -- As text, because jsonb would reorder the fields, and they are an export's columns.
    output_schema text,
    webhook_url text,
    -- {columns, column, skipped, notes}
    input jsonb NOT NULL,
    status text NOT NULL DEFAULT 'running',
    error jsonb,
    budget jsonb NOT NULL,
    -- Sums over batch_rows, kept here so that nothing needs to read every row.
    counts jsonb NOT NULL,
    usage jsonb NOT NULL DEFAULT '{}',
    -- Jobs that have spent anything, for the mean.
    spenders integer NOT NULL DEFAULT 0,
    window_size integer NOT NULL,
    -- When the latest jobs ended, in seconds since 1970, for the time left.
    pace double precision[] NOT NULL DEFAULT ARRAY[extract(epoch FROM now())],
    idempotency_key text,
    request_hash text,
    last_seq integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    paused_at timestamptz,
    finished_at timestamptz
) WITH (fillfactor = 50);
CREATE INDEX ON batches (owner, id);
CREATE UNIQUE INDEX ON batches (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE batch_rows (
    batch_id text COLLATE "C" NOT NULL REFERENCES batches ON DELETE CASCADE,
    position integer NOT NULL,
    job_id text COLLATE "C" NOT NULL UNIQUE REFERENCES jobs ON DELETE CASCADE,
    cells jsonb NOT NULL,
    -- What the batch has counted of the job. `running` is a place in the window.
    status text NOT NULL DEFAULT 'queued',
    usage jsonb NOT NULL DEFAULT '{}',
    -- The start of the report, so that a list need not read reports.
    answer text,
    -- The part of the budget that a running job holds.
    share jsonb NOT NULL DEFAULT '{}',
    PRIMARY KEY (batch_id, position)
);
CREATE INDEX ON batch_rows (batch_id, status, position);

CREATE TABLE batch_events (
    stream_id text COLLATE "C" NOT NULL REFERENCES batches ON DELETE CASCADE,
    seq integer NOT NULL,
    type text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    data jsonb NOT NULL,
    PRIMARY KEY (stream_id, seq)
);
