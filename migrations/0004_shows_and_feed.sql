-- Sale windows, ticket types, seats, the waiting list and the feed. No table is rewritten but `events`.
--
-- Release 0.1.0 knows nothing of the feed, so it must not write from here on. It cannot read an
-- integer `hold_seconds`, its updates name the type `order_status`, and its inserts give no `edits`.
ALTER TYPE order_status RENAME TO boxoffice_status;
ALTER TYPE boxoffice_status ADD VALUE 'waiting';

ALTER TABLE events
    ALTER hold_seconds TYPE integer,
    ADD opens_at  timestamptz,
    ADD closes_at timestamptz,
    ADD waiting   bigint NOT NULL DEFAULT 0,      -- orders on the waiting list
    ADD revision  bigint NOT NULL DEFAULT 0,      -- advanced by every change of settings
    ADD seller    bigint,                         -- the instance that made all its commits, if one did
    ADD lab       boolean NOT NULL DEFAULT false; -- its last sale was made by a lab instance

-- Changes with the settings. A write sends the one that it was decided on.
ALTER TABLE events ADD terms bigint GENERATED ALWAYS AS (hash_record_extended(
    ROW(revision, capacity, strategy, max_per_buyer, hold_seconds, opens_at, closes_at), 0)) STORED;

UPDATE events SET lab = true WHERE remaining < 0 OR remaining + sold + held <> capacity;

-- The last line of defence, whatever the strategy. In the lab it would hide the races.
ALTER TABLE events ADD CONSTRAINT boxoffice_never_oversold
    CHECK (lab OR remaining >= 0 AND sold + held <= capacity);

ALTER TABLE orders
    ADD edits        integer NOT NULL DEFAULT 0, -- how often it has changed
    ADD confirmed_at timestamptz,                -- null for a purchase, which began confirmed
    ADD ended_at     timestamptz,
    ADD place        bigint,                     -- set for good if it came by the waiting list
    ADD items        jsonb,
    ADD asked        jsonb;                      -- its request's goods, if it has others now
ALTER TABLE orders ALTER edits DROP DEFAULT;

CREATE INDEX boxoffice_open_holds_by_event ON orders (event_id, expires_at) WHERE status = 'held';

CREATE TABLE boxoffice_event_keys (
    idempotency_key text COLLATE "C" PRIMARY KEY,
    event_id        uuid NOT NULL,
    request_hash    text NOT NULL
);

-- Types, seats and the waiting list change only while their event's row is locked.
CREATE TABLE boxoffice_types (
    event_id  uuid NOT NULL,
    name      text COLLATE "C" NOT NULL,
    position  bigint NOT NULL,
    capacity  bigint,
    sold      bigint NOT NULL,
    held      bigint NOT NULL,
    opens_at  timestamptz,
    closes_at timestamptz,
    rows      jsonb,
    PRIMARY KEY (event_id, name),
    CONSTRAINT boxoffice_type_never_oversold CHECK (sold + held <= capacity)
) WITH (fillfactor = 50);

-- The key forbids a seat two owners.
CREATE TABLE boxoffice_taken_seats (
    event_id uuid NOT NULL,
    order_id uuid NOT NULL,
    seat     text COLLATE "C" NOT NULL,
    PRIMARY KEY (event_id, seat)
);

CREATE TABLE boxoffice_waiting (
    event_id uuid NOT NULL,
    place    bigint NOT NULL,
    order_id uuid NOT NULL,
    quantity bigint NOT NULL,
    basket   bigint NOT NULL, -- a hash of its items
    PRIMARY KEY (event_id, place)
);

-- If the oldest of the orders that want the same does not fit, none of them does. The condition is
-- always true: it keeps the planner from taking this index for a query that does not repeat it.
CREATE INDEX boxoffice_waiting_by_goods ON boxoffice_waiting (event_id, quantity, basket, place)
    WHERE quantity > 0;

-- How many wait in each stretch of 1,024 places, so that a position need not count them all.
CREATE TABLE boxoffice_waiting_counts (
    event_id uuid NOT NULL,
    stretch  bigint NOT NULL,
    orders   bigint NOT NULL,
    PRIMARY KEY (event_id, stretch)
);

-- An order just after a change, less what never changes: that is read from `orders`.
CREATE TYPE boxoffice_change AS (
    order_id   uuid,
    quantity   bigint,
    expires_at timestamptz,
    kind       text,
    status     text,
    details    jsonb
);

-- A row for each commit, under the version that it gave the event. Versions are handed out under the
-- row's lock, so they are in commit order. A sequence's numbers would not be.
CREATE TABLE boxoffice_feed (
    event_id uuid NOT NULL,
    version  bigint NOT NULL,
    at       timestamptz NOT NULL,
    changes  boxoffice_change[] NOT NULL,
    PRIMARY KEY (event_id, version)
) WITH (toast_tuple_target = 8160);
ALTER TABLE boxoffice_feed ALTER changes SET STORAGE EXTERNAL; -- compressing would slow every sale

-- Each earlier order enters the feed once, as it stands.
SET LOCAL work_mem = '256MB';
INSERT INTO boxoffice_feed
SELECT event_id, version, max(created_at), array_agg(change ORDER BY number)
FROM (SELECT event_id, created_at,
             row_number() OVER by_age AS number, (row_number() OVER by_age + 999) / 1000 AS version,
             ROW(id, quantity, expires_at, 'placed', status::text, NULL)::boxoffice_change AS change
      FROM orders WINDOW by_age AS (PARTITION BY event_id ORDER BY created_at)) earlier
GROUP BY event_id, version;

UPDATE events
SET version = greatest(version, (SELECT max(version) FROM boxoffice_feed WHERE event_id = id));
