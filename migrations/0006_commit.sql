-- The engine's one way to write orders. The changes were decided by `apply`, on what an instance
-- expected the books to say. This locks the rows, writes the changes whose expectations hold, and
-- returns the truth about the rest. It knows no business rule. Each of its statements sees what was
-- committed before it, so the checks see all that happened before the lock.
--
-- Arrays with one prefix are the columns of one list: see src/store/commit.rs.
--
-- `= ANY (ARRAY[x])` and `BETWEEN x AND x` mean `= x`. Written so, a join can only probe the index for
-- each change, even with a plan that was made while the table was nearly empty.
CREATE FUNCTION boxoffice_commit(
    first_event uuid,      -- see 0005_reads.sql
    locked_at timestamptz, -- set if the changes were decided under the lock, and need no check
    wait_ms integer,       -- for a row's lock; 0 leaves out the events that are locked
    me bigint,             -- the calling instance
    on_citus boolean, patient boolean, in_lab boolean, opens timestamptz, closes timestamptz,
    -- The events that change, by id, and what is expected of each.
    e_id uuid[], e_terms bigint[], e_tickets bigint[], e_version bigint[], e_nobody_waits boolean[],
    e_own_commits bigint[], -- how many commits of orders this instance has made
    -- The changes. No order comes twice, and one with no edits is new.
    c_event integer[], c_order uuid[], c_edits integer[], c_kind text[], c_status text[],
    c_quantity bigint[], c_buyer text[], c_key text[], c_hold_seconds integer[], c_details jsonb[],
    c_sold integer[], c_held integer[], c_owns_at_most bigint[],
    c_from uuid[], c_to uuid[], -- the ids among which a new order expects no other, or few tickets
    c_unseen boolean[],         -- its buyer was in none of this instance's commits
    -- What they do to types and to seats.
    t_change integer[], t_name text[], t_sold integer[], t_held integer[],
    s_change integer[], s_name text[], s_taken boolean[],
    w_change integer[], -- those that join the waiting list, leave it or change on it; only under the lock
    -- Orders that are only asked about.
    a_event uuid[], a_order uuid[], a_takes boolean[],
    OUT at timestamptz, OUT landed boolean[], OUT busy uuid[], OUT books json)
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off SET enable_sort = off
SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off AS $$
DECLARE
    sole uuid := CASE WHEN first_event = ALL (e_id) AND first_event = ALL (a_event) THEN first_event END;
    checks boolean := locked_at IS NULL;
    e_row tid[];       -- where each event's row is, if it is as expected
    e_alone boolean[]; -- it is as expected, and this instance has made all its commits
    is_open boolean;
    ignored text;
BEGIN
    ignored := boxoffice_durably() || set_config('lock_timeout', greatest(wait_ms, 50)::text, true);
    busy := '{}';
    IF on_citus THEN
        -- Citus lets a row that is only locked move to another worker, but not one that is written.
        UPDATE events SET version = version WHERE id = first_event;
    ELSIF wait_ms = 0 THEN
        busy := ARRAY(SELECT asked FROM unnest(e_id) asked WHERE NOT EXISTS (
            SELECT FROM events WHERE id = asked FOR NO KEY UPDATE SKIP LOCKED));
    END IF;

    -- Backwards, to meet the row's newest version first: an open snapshot keeps all the old ones.
    SELECT array_agg(CASE WHEN fits THEN place END), array_agg((fits AND alone) IS TRUE)
    INTO e_row, e_alone
    FROM generate_subscripts(e_id, 1) n LEFT JOIN LATERAL (
        SELECT ctid AS place,
               version - revision = e_own_commits[n] AND (version = revision OR seller = me) AS alone,
               NOT checks OR terms = e_terms[n]
                         AND (e_tickets[n] = 0
                              OR least(remaining, capacity - sold - held) >= e_tickets[n])
                         AND version = coalesce(e_version[n], version)
                         AND (waiting = 0 OR NOT e_nobody_waits[n]) AS fits
        FROM events
        WHERE id BETWEEN e_id[n] AND e_id[n] AND e_id[n] <> ALL (busy) AND (sole IS NULL OR id = sole)
        ORDER BY id DESC LIMIT 1 FOR NO KEY UPDATE) e ON true;
    at := coalesce(locked_at, clock_timestamp());

    IF checks AND cardinality(t_change) > 0 THEN
        DECLARE
            short integer;
        BEGIN
            FOR short IN
                SELECT wanted.event FROM (
                    SELECT c_event[t_change[n]] AS event, t_name[n] AS name,
                           sum(t_sold[n] + t_held[n]) AS tickets
                    FROM generate_subscripts(t_change, 1) n WHERE c_edits[t_change[n]] = 0
                    GROUP BY 1, 2) wanted
                JOIN boxoffice_types t
                  ON t.event_id = ANY (ARRAY[coalesce(sole, e_id[wanted.event])])
                 AND t.name BETWEEN wanted.name AND wanted.name
                WHERE t.sold + t.held + wanted.tickets > t.capacity
            LOOP
                e_row[short] := NULL;
                e_alone[short] := false;
            END LOOP;
        END;
    END IF;

    is_open := (at < opens OR at >= closes) IS NOT TRUE;
    IF is_open AND true = ALL (e_alone) AND true = ALL (c_unseen) THEN
        landed := c_unseen;
    ELSE
        landed := ARRAY(
            SELECT CASE
                WHEN e_row[c_event[n]] IS NULL THEN false
                WHEN NOT checks THEN true
                WHEN c_edits[n] > 0 THEN EXISTS (
                    SELECT FROM orders WHERE event_id = coalesce(sole, e_id[c_event[n]])
                       AND id = c_order[n] AND edits = c_edits[n] - 1 OFFSET 0)
                WHEN NOT is_open THEN false
                WHEN e_alone[c_event[n]] AND c_unseen[n] THEN true
                -- Any other new buyer costs one probe, with a limit or without.
                WHEN NOT EXISTS (
                    SELECT FROM orders WHERE event_id = coalesce(sole, e_id[c_event[n]])
                       AND id BETWEEN c_from[n] AND c_to[n] OFFSET 0) THEN true
                WHEN EXISTS (
                    SELECT FROM orders WHERE event_id = coalesce(sole, e_id[c_event[n]])
                       AND id = c_order[n] OFFSET 0) THEN false
                ELSE coalesce(c_owns_at_most[n] >= boxoffice_owned(
                         e_id[c_event[n]], c_order[n], c_owns_at_most[n], patient), false) END
            FROM generate_subscripts(c_order, 1) n);
    END IF;

    INSERT INTO orders (event_id, id, created_at, expires_at, quantity, status, buyer,
                        idempotency_key, edits, place, items, asked)
    SELECT e_id[c_event[n]], c_order[n], at, at + c_hold_seconds[n] * interval '1 second',
           c_quantity[n], c_status[n]::boxoffice_status, c_buyer[n], c_key[n], 0,
           (c_details[n] -> 'place')::bigint, c_details[n] -> 'items', c_details[n] -> 'asked'
    FROM generate_subscripts(c_order, 1) n WHERE landed[n] AND c_edits[n] = 0;

    IF 0 < ANY (c_edits) THEN
        -- The values come from a subquery, as Citus takes neither a cast nor a bare subscript in SET.
        UPDATE orders
        SET edits = c.edits, status = c.status, quantity = c.quantity, expires_at = c.expires_at,
            confirmed_at = c.confirmed_at, ended_at = c.ended_at, items = c.items, asked = c.asked
        FROM (SELECT n, c_edits[n] AS edits, c_status[n]::boxoffice_status AS status,
                     c_quantity[n] AS quantity,
                     (c_details[n] ->> 'expires_at')::timestamptz AS expires_at,
                     (c_details[n] ->> 'confirmed_at')::timestamptz AS confirmed_at,
                     (c_details[n] ->> 'ended_at')::timestamptz AS ended_at,
                     c_details[n] -> 'items' AS items, c_details[n] -> 'asked' AS asked
              FROM generate_subscripts(c_order, 1) n WHERE landed[n] AND c_edits[n] > 0 OFFSET 0) c
        WHERE event_id = ANY (ARRAY[coalesce(sole, e_id[c_event[n]])])
          AND id BETWEEN c_order[n] AND c_order[n];
    END IF;

    IF cardinality(t_change) > 0 THEN
        UPDATE boxoffice_types t SET sold = t.sold + moved.sold, held = t.held + moved.held
        FROM (SELECT c_event[t_change[n]] AS event, t_name[n] AS name,
                     sum(t_sold[n]) AS sold, sum(t_held[n]) AS held
              FROM generate_subscripts(t_change, 1) n WHERE landed[t_change[n]] GROUP BY 1, 2) moved
        WHERE t.event_id = ANY (ARRAY[coalesce(sole, e_id[moved.event])])
          AND t.name BETWEEN moved.name AND moved.name;
    END IF;

    IF false = ANY (s_taken) THEN
        DELETE FROM boxoffice_taken_seats USING generate_subscripts(s_change, 1) n
        WHERE landed[s_change[n]] AND NOT s_taken[n]
          AND event_id = ANY (ARRAY[coalesce(sole, e_id[c_event[s_change[n]]])])
          AND seat BETWEEN s_name[n] AND s_name[n];
    END IF;
    IF true = ANY (s_taken) THEN
        INSERT INTO boxoffice_taken_seats (event_id, order_id, seat)
        SELECT e_id[c_event[s_change[n]]], c_order[s_change[n]], s_name[n]
        FROM generate_subscripts(s_change, 1) n WHERE landed[s_change[n]] AND s_taken[n];
    END IF;

    -- Grouped by hashing, which keeps each event's changes in their order.
    WITH counted AS (
        UPDATE events e
        SET remaining = e.remaining - moved.sold - moved.held, sold = e.sold + moved.sold,
            held = e.held + moved.held, version = e.version + 1,
            -- Taking tickets behind a lock holder's back ends its turn, as the next holder would.
            fence = e.fence + (moved.takes AND e.fence > 0)::integer,
            lab = CASE WHEN moved.takes THEN in_lab ELSE e.lab END,
            seller = CASE WHEN e.version = e.revision OR e.seller = me THEN me END
        FROM (SELECT c_event[n] AS event, sum(c_sold[n]) AS sold, sum(c_held[n]) AS held,
                     bool_or(c_sold[n] + c_held[n] > 0) AS takes,
                     array_agg(ROW(c_order[n], c_quantity[n],
                                   coalesce(at + c_hold_seconds[n] * interval '1 second',
                                            (c_details[n] ->> 'expires_at')::timestamptz),
                                   c_kind[n], c_status[n], c_details[n] - 'asked')::boxoffice_change)
                         AS changes
              FROM generate_subscripts(c_order, 1) n WHERE landed[n] GROUP BY 1) moved
        WHERE e.ctid = e_row[moved.event] AND (sole IS NULL OR e.id = sole)
        RETURNING e.id, e.version, moved.changes
    )
    INSERT INTO boxoffice_feed (event_id, version, at, changes)
    SELECT id, version, boxoffice_commit.at, changes FROM counted;

    IF cardinality(w_change) > 0 THEN
        PERFORM boxoffice_requeue(first_event, array_agg(c_order[n]),
                                  array_agg((c_details[n] -> 'place')::bigint))
        FROM unnest(w_change) n;
    END IF;

    IF false = ANY (landed) THEN
        SELECT a_event || array_agg(e_id[c_event[n]]), a_order || array_agg(c_order[n]),
               a_takes || array_agg(c_edits[n] = 0)
        INTO a_event, a_order, a_takes FROM generate_subscripts(c_order, 1) n WHERE NOT landed[n];
    END IF;
    IF cardinality(a_order) > 0 THEN
        books := boxoffice_books(first_event, a_event, a_order, a_takes, patient);
    END IF;
END $$;

-- Brings the waiting list in line with these orders, which joined it, left it or changed on it.
CREATE FUNCTION boxoffice_requeue(event uuid, order_ids uuid[], places bigint[]) RETURNS void
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off
SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    gone bigint[];
    come bigint[];
BEGIN
    WITH deleted AS (
        DELETE FROM boxoffice_waiting WHERE event_id = event AND ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM boxoffice_waiting WHERE event_id = event AND place = given.place)
            FROM unnest(places) given (place)))
        RETURNING place)
    SELECT coalesce(array_agg(place), '{}') INTO gone FROM deleted;

    WITH inserted AS (
        INSERT INTO boxoffice_waiting (event_id, place, order_id, quantity, basket)
        SELECT event, place, waiter.id, quantity, coalesce(jsonb_hash_extended(items, 0), 0)
        FROM unnest(order_ids) given (id), LATERAL (
            SELECT place, id, quantity, items FROM orders
            WHERE event_id = event AND id = given.id AND status = 'waiting' OFFSET 0) waiter
        RETURNING place)
    SELECT coalesce(array_agg(place), '{}') INTO come FROM inserted;

    INSERT INTO boxoffice_waiting_counts AS counts (event_id, stretch, orders)
    SELECT event, place / 1024, sum(step)
    FROM (SELECT unnest(gone), -1 UNION ALL SELECT unnest(come), 1) moved (place, step) GROUP BY 2
    ON CONFLICT (event_id, stretch) DO UPDATE SET orders = counts.orders + excluded.orders;

    UPDATE events SET waiting = waiting + cardinality(come) - cardinality(gone) WHERE id = event;
END $$;
