-- Requests to the OpenAI-compatible routes, with what answers each.
CREATE TABLE exchanges (
    id text COLLATE "C" PRIMARY KEY,
    owner text NOT NULL,
    job_id text COLLATE "C" REFERENCES jobs ON DELETE CASCADE,
    step_id bigint,
    reply jsonb,
    request jsonb NOT NULL,
    request_hash text NOT NULL,
    idempotency_key text,
    answer_hash text,
    listeners integer NOT NULL DEFAULT 0,
    visits integer NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    delivered_at timestamptz
);
CREATE INDEX ON exchanges (job_id);
CREATE INDEX ON exchanges (owner, request_hash);
CREATE INDEX ON exchanges (owner, answer_hash) WHERE answer_hash IS NOT NULL;
CREATE UNIQUE INDEX ON exchanges (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX ON exchanges (created_at) WHERE job_id IS NULL;
