-- One row per held lock. This comes first so that `boxoffice lock` can create it alone.
CREATE TABLE locks (
    name       text COLLATE "C" PRIMARY KEY,
    owner      text NOT NULL,
    holds      integer NOT NULL,
    expires_at timestamptz NOT NULL
);
