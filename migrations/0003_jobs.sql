CREATE TABLE jobs (
    name      text PRIMARY KEY,
    pinned_to text,
    paused    boolean NOT NULL DEFAULT false,
    last_tick timestamptz NOT NULL DEFAULT now() -- the latest scheduled instant that was claimed
);

CREATE TABLE job_runs (
    job         text NOT NULL,
    tick        timestamptz NOT NULL,
    instance    text NOT NULL,
    started_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz, -- stays null if the instance died
    succeeded   boolean,
    result      text,
    PRIMARY KEY (job, tick)
);
