-- `boxoffice migrate --citus`: spreads an up-to-date schema over the workers, by event. All of an event's
-- rows lie on one worker. Locks, jobs and the keys of new events stay on the coordinator.
SET LOCAL citus.multi_shard_modify_mode = sequential; -- functions and shards in one transaction

-- Only the other strategies call it. An instance that has yet to notice Citus must get an error here.
DROP FUNCTION boxoffice_place_order;

-- Which worker has the event. That this function exists tells an instance that it is on Citus.
CREATE FUNCTION boxoffice_worker_of(event uuid) RETURNS integer LANGUAGE plpgsql STABLE AS $$
DECLARE
    shard bigint := get_shard_id_for_distribution_column('events', event);
BEGIN
    RETURN (SELECT groupid FROM pg_dist_placement WHERE shardid = shard);
END $$;

-- One query over all shards would fail with any one worker. So each node answers for its own.
CREATE FUNCTION boxoffice_due_here(until timestamptz, left_out uuid[], most bigint) RETURNS json
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(json_agg(due), '[]') FROM (
        SELECT hold.*
        FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
                           JOIN pg_dist_local_group USING (groupid),
             boxoffice_due_in(shard_name(logicalrelid, shardid)::regclass, until, left_out, most) hold
        WHERE logicalrelid = 'orders'::regclass ORDER BY expires_at LIMIT most) due);
END $$;

-- A node that does not answer has a row with only `failure`.
CREATE FUNCTION boxoffice_due_everywhere(until timestamptz, left_out uuid[], most bigint)
RETURNS TABLE (event_id uuid, id uuid, expires_at timestamptz, failure text)
LANGUAGE plpgsql SET citus.node_connection_timeout = '1s' AS $$
BEGIN
    RETURN QUERY
    SELECT hold.*, CASE WHEN NOT success THEN result END
    FROM run_command_on_all_nodes(format('SELECT %I.boxoffice_due_here(%L, %L, %s)',
                                         current_schema(), boxoffice_utc(until), left_out, most)),
         json_to_recordset(CASE WHEN success THEN result ELSE '[{}]' END::json)
             hold (event_id uuid, id uuid, expires_at timestamptz);
END $$;

DO $$
DECLARE
    it record;
BEGIN
    PERFORM create_distributed_table('events', 'id', colocate_with => 'none');
    FOR it IN SELECT unnest('{orders, boxoffice_types, boxoffice_taken_seats, boxoffice_waiting,
                              boxoffice_waiting_counts, boxoffice_feed, boxoffice_barrier}'::regclass[]) AS name
    LOOP
        PERFORM create_distributed_table(it.name, 'event_id', colocate_with => 'events');
        PERFORM truncate_local_data_after_distributing_table(it.name);
    END LOOP;
    PERFORM truncate_local_data_after_distributing_table('events');

    -- The views have gone to the workers without their rights.
    FOR it IN SELECT oid::regclass AS name, grantee FROM pg_class, aclexplode(relacl)
              WHERE oid IN ('boxoffice_events'::regclass, 'boxoffice_orders'::regclass)
                AND privilege_type = 'SELECT'
    LOOP
        EXECUTE format('GRANT SELECT ON %s TO %s', it.name,
                       coalesce(nullif(it.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;

    -- Citus needs a statement's values to find its shard, so no plan can be kept. The functions that
    -- are called from inside a statement use only the shards of that statement's event.
    FOR it IN SELECT oid::regprocedure AS name, proname FROM pg_proc
              WHERE pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'events'::regclass)
                AND proname LIKE 'boxoffice\_%'
                AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = %s SET plan_cache_mode = force_custom_plan
                                          SET citus.allow_nested_distributed_execution = on', it.name,
                       (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = 'events'::regclass));
        -- A call of one of these goes to the event's worker whole, so no lock waits for the network.
        IF it.proname IN ('boxoffice_commit', 'boxoffice_books', 'boxoffice_lock_books',
                          'boxoffice_await_standby') THEN
            PERFORM create_distributed_function(it.name, '$1', colocate_with => 'events',
                                                force_delegation => true);
        END IF;
    END LOOP;
END $$;
