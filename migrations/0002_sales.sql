-- `remaining` has no CHECK on purpose: a constraint would hide the races that the lab shows.
CREATE TABLE events (
    id            uuid PRIMARY KEY,
    name          text NOT NULL,
    capacity      bigint NOT NULL,
    remaining     bigint NOT NULL,           -- the stock counter that strategies guard
    sold          bigint NOT NULL DEFAULT 0, -- moves with the orders, so it is always true
    held          bigint NOT NULL DEFAULT 0, -- likewise
    version       bigint NOT NULL DEFAULT 0, -- advanced by every write to stock or settings
    fence         bigint NOT NULL DEFAULT 0, -- advanced by every holder of a fenced lock
    strategy      text NOT NULL,
    max_per_buyer bigint,
    hold_seconds  bigint NOT NULL
) WITH (fillfactor = 50); -- room to rewrite a hot row within its page

CREATE INDEX gated_events ON events (id) WHERE strategy = 'redis-gate';

CREATE TYPE order_status AS ENUM ('held', 'confirmed', 'cancelled', 'expired');

-- No foreign key: its check would lock the hot event row once more for every order. Orders are
-- only inserted by the statement that updates their event, and events are never deleted.
CREATE TABLE orders (
    event_id        uuid NOT NULL,
    id              uuid NOT NULL,
    created_at      timestamptz NOT NULL,
    expires_at      timestamptz, -- set for good on an order that began as a hold
    quantity        bigint NOT NULL,
    status          order_status NOT NULL,
    buyer           text NOT NULL,
    idempotency_key text,
    PRIMARY KEY (event_id, id) -- also the index on buyer and key: see src/domain/order_id.rs
);

CREATE INDEX open_holds ON orders (expires_at) WHERE status = 'held';
