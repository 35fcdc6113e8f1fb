-- What the service reads.
--
-- A function's plans outlive the statistics that they were made from: one made while `orders` was
-- nearly empty would scan the table through the whole sale. Every query here has an index, and the
-- SET clauses and `OFFSET 0` hold the planner to it.
--
-- Citus sends a statement to a worker only if it names one event. So a function that can serve many
-- takes `first_event`, by which Citus places the call, and its statements name that event if it is the
-- `sole` one.

-- The orders of one buyer share the first half of their ids: see src/domain/order_id.rs.
CREATE FUNCTION boxoffice_first_id(id uuid) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN (encode(substr(uuid_send(id), 1, 8), 'hex') || '0000000000000000')::uuid;

CREATE FUNCTION boxoffice_last_id(id uuid) RETURNS uuid LANGUAGE sql IMMUTABLE
RETURN (encode(substr(uuid_send(id), 1, 8), 'hex') || 'ffffffffffffffff')::uuid;

-- Makes this transaction's commit wait for the disk and the synchronous standby, whatever the server
-- is set to, and lets the warning through if that wait is cut short.
CREATE FUNCTION boxoffice_durably() RETURNS text LANGUAGE sql
RETURN set_config('client_min_messages', 'warning', true)
    || CASE WHEN current_setting('synchronous_commit') = 'remote_apply' THEN ''
            ELSE set_config('synchronous_commit', 'on', true) END;

-- In the server's own zone, the end of the year 9999 could fall in a year that RFC 3339 cannot spell.
CREATE FUNCTION boxoffice_utc(moment timestamptz) RETURNS text LANGUAGE sql STABLE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');

-- A commit can be visible before the standby has it, and a failover would then undo what a client was
-- told. This writes to the log, so that the caller's commit waits for the standby to have all that the
-- caller has read. It locks nothing that anyone else could hold, and the table stays empty.
CREATE TABLE boxoffice_barrier (event_id uuid) WITH (vacuum_truncate = off);
ALTER TABLE boxoffice_barrier REPLICA IDENTITY FULL; -- or a publication would forbid the DELETE

CREATE FUNCTION boxoffice_await_standby(event uuid) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    written tid;
BEGIN
    INSERT INTO boxoffice_barrier VALUES (event) RETURNING ctid INTO written;
    DELETE FROM boxoffice_barrier WHERE event_id = event AND ctid = written;
    RETURN boxoffice_durably();
END $$;

CREATE FUNCTION boxoffice_types_of(event uuid) RETURNS json[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN ARRAY(SELECT json_build_object('name', name, 'capacity', capacity, 'sold', sold, 'held', held,
                                          'seated', rows IS NOT NULL,
                                          'opens_at', boxoffice_utc(opens_at),
                                          'closes_at', boxoffice_utc(closes_at))
                 FROM boxoffice_types WHERE event_id = event ORDER BY position);
END $$;

CREATE VIEW boxoffice_events AS
SELECT id, name, capacity, remaining, sold, held, waiting, strategy, max_per_buyer, hold_seconds,
       boxoffice_utc(opens_at) AS opens_at, boxoffice_utc(closes_at) AS closes_at,
       version, fence, terms, boxoffice_types_of(id) AS types
FROM events;

CREATE FUNCTION boxoffice_position(event uuid, own_place bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN (SELECT coalesce(sum(orders), 0) FROM boxoffice_waiting_counts
            WHERE event_id = event AND stretch < own_place / 1024)
         + (SELECT count(*) FROM boxoffice_waiting
            WHERE event_id = event AND place BETWEEN own_place / 1024 * 1024 AND own_place);
END $$;

CREATE VIEW boxoffice_orders AS
SELECT event_id, id, buyer, idempotency_key, quantity, coalesce(items, '[]') AS items, asked, status,
       created_at, expires_at, confirmed_at, ended_at, place, edits
FROM orders;

-- The tickets that count toward the limit of this order's buyer. Past 100 orders it stops as soon as
-- it has more than `enough`, and returns a number beyond any limit. If it must not take long, it gives
-- up there with null.
CREATE FUNCTION boxoffice_owned(event uuid, one_order uuid, enough bigint, patient boolean)
RETURNS bigint LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    earlier record;
    walked bigint := 0;
    tickets bigint := 0;
BEGIN
    FOR earlier IN
        SELECT CASE WHEN status IN ('cancelled', 'expired') THEN 0 ELSE quantity END AS counted
        FROM orders WHERE event_id = event
         AND id BETWEEN boxoffice_first_id(one_order) AND boxoffice_last_id(one_order)
    LOOP
        tickets := tickets + earlier.counted;
        walked := walked + 1;
        CONTINUE WHEN walked <= 100;
        IF tickets > enough THEN RETURN 1::bigint << 60; END IF;
        IF NOT patient THEN RETURN NULL; END IF;
    END LOOP;
    RETURN tickets;
END $$;

-- The truth about some orders that may or may not exist, and about their events, in one snapshot.
-- `a_takes` is whether the asker wants tickets, and so needs to know what its buyer has.
CREATE FUNCTION boxoffice_books(
    first_event uuid, a_event uuid[], a_order uuid[], a_takes boolean[], patient boolean)
RETURNS json LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    sole uuid := CASE WHEN first_event = ALL (a_event) THEN first_event END;
    moment timestamptz := clock_timestamp();
    found_events json;
    found_orders json;
    found_owned json;
BEGIN
    WITH known AS MATERIALIZED (
        -- Most buyers are new, and cost this one probe.
        SELECT a_event[n] AS event_id, a_order[n] AS id, a_takes[n] AS takes
        FROM generate_subscripts(a_order, 1) n
        WHERE NOT a_takes[n] OR EXISTS (
            SELECT FROM orders WHERE event_id = coalesce(sole, a_event[n])
               AND id BETWEEN boxoffice_first_id(a_order[n]) AND boxoffice_last_id(a_order[n])
            OFFSET 0)
    )
    SELECT (SELECT json_agg(json_build_object('event', e, 'has_overdue', e.held > 0 AND EXISTS (
                       SELECT FROM orders WHERE event_id = coalesce(sole, e.id)
                          AND status = 'held' AND expires_at <= moment OFFSET 0)))
            FROM (SELECT DISTINCT unnest(a_event) AS id) asked, LATERAL (
                SELECT * FROM boxoffice_events WHERE id = coalesce(sole, asked.id) OFFSET 0) e),
           (SELECT json_agg(o) FROM known, LATERAL (
                SELECT *, CASE WHEN status = 'waiting' THEN boxoffice_position(event_id, place) END
                          AS position
                FROM boxoffice_orders
                WHERE event_id = coalesce(sole, known.event_id) AND id = known.id OFFSET 0) o),
           (SELECT json_agg(json_build_array(
                       e.id, buyer.id, boxoffice_owned(e.id, buyer.id, e.max_per_buyer, patient)))
            FROM (SELECT DISTINCT event_id, boxoffice_first_id(id) AS id FROM known WHERE takes) buyer,
                 LATERAL (SELECT id, max_per_buyer FROM events
                          WHERE id = coalesce(sole, buyer.event_id) AND max_per_buyer IS NOT NULL
                          OFFSET 0) e)
    INTO found_events, found_orders, found_owned;

    IF found_orders IS NOT NULL AND pg_current_xact_id_if_assigned() IS NULL THEN
        PERFORM boxoffice_await_standby(first_event);
    END IF;
    RETURN json_build_object('now', moment, 'events', coalesce(found_events, '[]'),
                             'orders', coalesce(found_orders, '[]'), 'owned', coalesce(found_owned, '[]'));
END $$;

-- What brings a copy of an event's seat map up to date: the changes since, if they are few. Otherwise
-- `types` has the rows, `taken` every taken seat, and the changes say which of those are only held.
CREATE FUNCTION boxoffice_hall(event uuid, known_terms bigint, known_version bigint,
    OUT terms bigint, OUT version bigint, OUT types json, OUT taken text[], OUT changes json)
LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT e.terms, e.version INTO terms, version FROM events e WHERE id = event;
    IF terms = known_terms AND version - known_version BETWEEN 0 AND 100 THEN
        SELECT json_agg(json_build_array(c.status, c.details) ORDER BY f.version, c.ordinality)
        INTO changes FROM boxoffice_feed f, unnest(f.changes) WITH ORDINALITY c
        WHERE f.event_id = event AND f.version > known_version AND c.details IS NOT NULL;
        RETURN;
    END IF;
    SELECT json_agg(json_build_array(name, rows) ORDER BY position) INTO types
    FROM boxoffice_types WHERE event_id = event AND rows IS NOT NULL;
    IF types IS NOT NULL THEN
        taken := ARRAY(SELECT seat FROM boxoffice_taken_seats WHERE event_id = event);
        SELECT json_agg(json_build_array(status, json_build_object('items', items))) INTO changes
        FROM orders WHERE event_id = event AND status = 'held' AND items IS NOT NULL;
    END IF;
END $$;

-- Locks an event's row, and then reads its books, with its most overdue holds, and its seat map.
CREATE FUNCTION boxoffice_lock_books(event uuid, a_order uuid[], a_takes boolean[], wait_ms integer,
    known_terms bigint, known_version bigint, OUT books json, OUT last_place bigint,
    OUT terms bigint, OUT version bigint, OUT types json, OUT taken text[], OUT changes json)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    overdue uuid[];
BEGIN
    PERFORM set_config('lock_timeout', wait_ms::text, true);
    -- By a write, because Citus lets a row that is only locked move to another worker.
    UPDATE events e SET version = e.version WHERE id = event;
    overdue := ARRAY(SELECT id FROM orders WHERE event_id = event AND status = 'held'
                     AND expires_at <= statement_timestamp() ORDER BY expires_at LIMIT 1000);
    a_order := a_order || overdue;
    books := boxoffice_books(event, array_fill(event, ARRAY[cardinality(a_order)]), a_order,
                             a_takes || array_fill(false, ARRAY[cardinality(overdue)]), true);
    last_place := coalesce(
        (SELECT place FROM boxoffice_waiting WHERE event_id = event ORDER BY place DESC LIMIT 1), 0);
    SELECT * INTO terms, version, types, taken, changes
    FROM boxoffice_hall(event, known_terms, known_version);
END $$;

-- For each kind of goods that people wait for, up to `largest` tickets, the oldest `most` orders.
CREATE FUNCTION boxoffice_next_in_line(event uuid, largest bigint, most bigint) RETURNS SETOF uuid
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
    its_quantity bigint := 0;
    its_basket bigint := 0;
BEGIN
    LOOP
        SELECT quantity, basket INTO its_quantity, its_basket FROM boxoffice_waiting
        WHERE event_id = event AND quantity > 0 AND (quantity, basket) > (its_quantity, its_basket)
        ORDER BY quantity, basket LIMIT 1;
        EXIT WHEN NOT FOUND OR its_quantity > largest;
        -- As a range, so that only the index by goods can give this order.
        RETURN QUERY SELECT order_id FROM boxoffice_waiting
            WHERE event_id = event AND quantity > 0 AND quantity = its_quantity
              AND basket BETWEEN its_basket AND its_basket
            ORDER BY basket, place LIMIT most;
    END LOOP;
END $$;

-- An event's orders by id. Each filter may be null.
CREATE FUNCTION boxoffice_order_page(event uuid, after_id uuid, last_id uuid, of_buyer text,
    of_status text, most bigint) RETURNS SETOF json
LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT to_json(page) FROM (
        SELECT *, CASE WHEN status = 'waiting' THEN boxoffice_position(event_id, place) END AS position
        FROM boxoffice_orders
        WHERE event_id = event AND id > after_id AND id <= last_id
          AND (of_buyer IS NULL OR buyer = of_buyer)
          AND (of_status IS NULL OR status = of_status::boxoffice_status)
        ORDER BY id LIMIT most) page;
END $$;

-- An event's changes after the `after_number`th of the commit `from_version`.
CREATE FUNCTION boxoffice_feed_page(event uuid, from_version bigint, after_number bigint, most bigint)
RETURNS TABLE (version bigint, number bigint, at timestamptz, kind text, order_id uuid, buyer text,
               created_at timestamptz, status text, quantity bigint, expires_at timestamptz, details jsonb)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_sort = off SET enable_memoize = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT f.version, c.ordinality, f.at, c.kind, c.order_id, o.buyer, o.created_at,
           c.status, c.quantity, c.expires_at, c.details
    FROM boxoffice_feed f,
         LATERAL (SELECT * FROM unnest(f.changes) WITH ORDINALITY one
                  WHERE f.version > from_version OR one.ordinality > after_number OFFSET 0) c,
         LATERAL (SELECT stored.buyer, stored.created_at FROM orders stored
                  WHERE stored.event_id = event AND stored.id = c.order_id OFFSET 0) o
    WHERE f.event_id = event AND f.version >= from_version
    ORDER BY f.version LIMIT most;
END $$;

-- The holds that run out first, up to `until`, apart from those of some events. `source` is `orders`, or
-- on Citus a shard of it.
CREATE FUNCTION boxoffice_due_in(source regclass, until timestamptz, left_out uuid[], most bigint)
RETURNS TABLE (event_id uuid, id uuid, expires_at timestamptz) LANGUAGE plpgsql STABLE
SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT event_id, id, expires_at FROM %s
         WHERE status = ''held'' AND expires_at <= $1 AND event_id <> ALL ($2)
         ORDER BY expires_at LIMIT $3', source) USING until, left_out, most;
END $$;
