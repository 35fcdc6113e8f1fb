-- The bookkeeping that the one-at-a-time strategies share: the order, the counters and the feed. It
-- runs in the statement whose UPDATE took the tickets, and so under that UPDATE's row lock. It never
-- looks at the stock: guarding that is the strategy's job. An error here undoes the UPDATE.
CREATE FUNCTION boxoffice_place_order(
    event uuid, order_id uuid, its_buyer text, its_key text, its_quantity bigint, its_status text,
    its_terms bigint, owns_at_most bigint, -- what the instance expects
    version_step integer, fence_step integer, -- 0 where the strategy looks after that counter itself
    in_lab boolean) RETURNS timestamptz
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    is_hold boolean := its_status = 'held';
    expiry timestamptz;
    new_version bigint;
    ignored text := boxoffice_durably();
BEGIN
    UPDATE events e
    SET sold = sold + its_quantity * (NOT is_hold)::integer, held = held + its_quantity * is_hold::integer,
        version = version + version_step, fence = fence + fence_step * (fence > 0)::integer,
        lab = in_lab, seller = NULL
    WHERE id = event AND e.terms = its_terms
    RETURNING version, CASE WHEN is_hold THEN moment + hold_seconds * interval '1 second' END
    INTO new_version, expiry;
    IF NOT FOUND THEN
        RAISE 'the event''s settings have changed' USING ERRCODE = 'BX001';
    END IF;

    -- A limit spans many rows, so it does not fit in the UPDATE's WHERE clause, and costs a read.
    IF owns_at_most IS NOT NULL THEN
        IF boxoffice_owned(event, order_id, owns_at_most, true) > owns_at_most THEN
            RAISE 'the buyer has too many tickets' USING ERRCODE = 'BX001';
        END IF;
    END IF;

    -- A request that is sent again has the same id, so the primary key refuses it.
    WITH placed AS (
        INSERT INTO orders (event_id, id, created_at, expires_at, quantity, status, buyer,
                            idempotency_key, edits)
        VALUES (event, order_id, moment, expiry, its_quantity, its_status::boxoffice_status, its_buyer,
                its_key, 0))
    INSERT INTO boxoffice_feed (event_id, version, at, changes)
    VALUES (event, new_version, moment,
            ARRAY[ROW(order_id, its_quantity, expiry, 'placed', its_status, NULL)::boxoffice_change]);
    RETURN moment;
END $$;
