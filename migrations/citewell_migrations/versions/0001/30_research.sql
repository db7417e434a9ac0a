CREATE TABLE research_states (
    job_id text COLLATE "C" PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    state text NOT NULL
);

CREATE TABLE queries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    -- Null for the search of the raw topic.
    section integer,
    query text NOT NULL,
    -- [{url, title, snippet, score, published_at}]
    hits jsonb NOT NULL
);
CREATE INDEX ON queries (job_id, id);

CREATE TABLE sources (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    section integer,
    url text NOT NULL,
    title text NOT NULL,
    site text NOT NULL,
    kind text NOT NULL,
    status text NOT NULL,
    method text,
    reason text,
    page_id text COLLATE "C" REFERENCES pages,
    -- A sample of the text, by which mirrors are known.
    fingerprint integer[]
);
CREATE INDEX ON sources (job_id, id);
CREATE INDEX ON sources (page_id);

CREATE TABLE findings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    section integer NOT NULL,
    round integer NOT NULL,
    page_id text COLLATE "C" NOT NULL,
    start integer NOT NULL,
    "end" integer NOT NULL
);
CREATE INDEX ON findings (job_id, id);

CREATE TABLE reports (
    job_id text COLLATE "C" PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    report json NOT NULL
);
