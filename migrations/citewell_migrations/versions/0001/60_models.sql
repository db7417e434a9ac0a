CREATE TABLE model_calls (
    step_id bigint NOT NULL REFERENCES steps ON DELETE CASCADE,
    job_id text COLLATE "C",
    owner text NOT NULL,
    role text NOT NULL,
    model text NOT NULL,
    prompt text NOT NULL,
    input_tokens integer NOT NULL,
    output_tokens integer NOT NULL,
    cost double precision,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON model_calls (step_id);

-- The most that a call in flight can spend of its job's budget. It lapses when its attempt ends.
CREATE TABLE model_reservations (
    step_id bigint PRIMARY KEY REFERENCES steps ON DELETE CASCADE,
    job_id text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    tokens integer NOT NULL,
    cost double precision NOT NULL
);
CREATE INDEX ON model_reservations (job_id);

-- What the fleet has learned of each model. Rows only add up, so workers that learn at once agree.
CREATE TABLE model_traits (
    model text NOT NULL,
    name text NOT NULL,
    value integer NOT NULL,
    learned_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (model, name, value)
);
