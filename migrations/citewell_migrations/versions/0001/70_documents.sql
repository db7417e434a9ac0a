CREATE TABLE collections (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner text NOT NULL,
    name text COLLATE "C" NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (owner, name)
);

CREATE TABLE documents (
    id text COLLATE "C" PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    owner text NOT NULL,
    collection_id integer REFERENCES collections ON DELETE CASCADE,
    name text NOT NULL,
    size integer NOT NULL,
    sha256 text NOT NULL,
    -- pending, ready or failed
    status text NOT NULL DEFAULT 'pending',
    error jsonb,
    kind text,
    title text,
    -- While a replacement is pending, this is still the old text.
    page_id text COLLATE "C" REFERENCES pages,
    -- The step that reads the latest upload.
    step_id bigint,
    chunks integer NOT NULL DEFAULT 0,
    terms integer NOT NULL DEFAULT 0,
    -- Uploaded only for jobs, and deleted with the last of them.
    temporary boolean NOT NULL DEFAULT false,
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (collection_id, name)
);
CREATE UNIQUE INDEX ON documents (owner, name, sha256) WHERE collection_id IS NULL;
CREATE INDEX ON documents (owner, id);
CREATE INDEX ON documents (page_id);
CREATE INDEX ON documents (owner) WHERE temporary;

-- What keeps a temporary document: a job or, with no job, an upload whose job is yet to be submitted.
CREATE TABLE document_uses (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    document_id text COLLATE "C" NOT NULL REFERENCES documents ON DELETE CASCADE,
    job_id text COLLATE "C" REFERENCES jobs ON DELETE CASCADE,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON document_uses (document_id);
CREATE INDEX ON document_uses (job_id);

-- A file's bytes, until it has been read.
CREATE TABLE uploads (
    document_id text COLLATE "C" PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    content_type text NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE uploads ALTER data SET STORAGE EXTERNAL;

-- The search index of collections: a row for each stretch of a document's text.
CREATE TABLE chunks (
    document bigint NOT NULL REFERENCES documents (number) ON DELETE CASCADE,
    position smallint NOT NULL,
    length integer NOT NULL,
    -- Hashes of the collection's id with each term, so that a look-up meets no other collection's rows.
    keys integer[] NOT NULL,
    -- The sorted keys and then their counts, as 32-bit integers, for ranking.
    counts bytea NOT NULL,
    PRIMARY KEY (document, position)
);
ALTER TABLE chunks ALTER keys SET STORAGE EXTERNAL, ALTER counts SET STORAGE EXTERNAL,
    ALTER keys SET STATISTICS 0;
-- Whoever inserts sets the length of its pending list, which an option here would override.
CREATE INDEX chunks_keys_idx ON chunks USING gin (keys);

-- With a LIMIT the planner would rather scan the table, which for a rare term means all of it.
CREATE FUNCTION chunks_holding(wanted integer[], most integer) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT document * 4096 + position FROM chunks WHERE keys @> wanted LIMIT most);
END
$$;
