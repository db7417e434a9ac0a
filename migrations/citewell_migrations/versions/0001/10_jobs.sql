CREATE TABLE jobs (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    batch_id text COLLATE "C",
    topic text NOT NULL,
    options jsonb NOT NULL,
    status text NOT NULL DEFAULT 'queued',
    progress jsonb NOT NULL DEFAULT '{}',
    usage jsonb NOT NULL DEFAULT '{}',
    error jsonb,
    plan jsonb,
    last_seq integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    started_at timestamptz,
    finished_at timestamptz
) WITH (fillfactor = 70);
CREATE INDEX ON jobs (owner, id);

CREATE TABLE job_events (
    stream_id text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    seq integer NOT NULL,
    type text NOT NULL,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    data jsonb NOT NULL,
    PRIMARY KEY (stream_id, seq)
);

CREATE TABLE pages (
    id text COLLATE "C" PRIMARY KEY,
    owner text,
    url text NOT NULL,
    title text NOT NULL,
    text text NOT NULL,
    published_at date,
    links jsonb NOT NULL,
    page_starts jsonb NOT NULL,
    fetched_at timestamptz NOT NULL DEFAULT now()
);
