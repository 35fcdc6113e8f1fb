//! No crowd, buyer, blocked event or missing job spoils the rest.

use boxoffice::domain::{Status, order_id};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_crowd_past_the_limit_leaves_room_for_other_events_and_for_confirming() {
    let cluster = start(plan(1, &["--max-waiting", "30", "--deadline", "50s"])).await;
    let (hot, quiet) =
        (Show::new(&cluster, "batch", 100).await, Show::new(&cluster, "batch", 100).await);
    let own_hold = hot.hold(0, "ana", 1).await.order().id;
    let row = HeldRow::lock(&cluster, &hot).await;
    let meanwhile = async {
        until_waiting(hot.api(0), 30).await;
        assert_eq!(hot.buy(0, "late", 1).await.outcome(), "busy");
        for _ in 0..20 {
            let hold = quiet.hold(0, "ben", 1).await.order().id;
            assert_eq!(quiet.settle(0, hold, "confirm").await.outcome(), "ok");
        }
        let release = async {
            until_waiting(hot.api(0), 31).await;
            row.release().await;
        };
        assert_eq!(tokio::join!(hot.settle(0, own_hold, "confirm"), release).0.outcome(), "ok");
    };
    let (crowd, ()) = tokio::join!(join_all((0..30).map(|_| hot.buy(0, "fan", 1))), meanwhile);
    assert_eq!(tally(&crowd), "30 placed");
}

#[tokio::test]
async fn more_blocked_events_than_connections_stall_no_other_and_lose_no_sale() {
    let cluster = start(plan(1, &["--deadline", "50s"])).await;
    let blocked = join_all((0..20).map(|_| Show::new(&cluster, "batch", 5))).await;
    let rows = join_all(blocked.iter().map(|show| HeldRow::lock(&cluster, show))).await;
    let meanwhile = async {
        until_waiting(blocked[0].api(0), 20).await;
        let free = Show::new(&cluster, "batch", 0).await;
        let waiting = free.wait_for(0, "ana", 1).await.order().id;
        let free = free.with(json!({"capacity": 2})).await;
        assert_eq!(free.settle(0, waiting, "confirm").await.outcome(), "ok");
        assert_eq!(free.buy(0, "ben", 1).await.outcome(), "placed");
        join_all(rows.into_iter().map(HeldRow::release)).await;
    };
    let (replies, ()) =
        tokio::join!(join_all(blocked.iter().map(|it| it.buy(0, "fan", 1))), meanwhile);
    assert_eq!(tally(&replies), "20 placed");
}

#[tokio::test]
async fn blocked_events_leave_sale_connections_to_others_under_a_row_lock() {
    let cluster = start(plan(1, &["--deadline", "50s"])).await;
    let blocked = join_all((0..5).map(|_| Show::new(&cluster, "row-lock", 5))).await;
    let free = Show::new(&cluster, "row-lock", 5).await;
    let rows = join_all(blocked.iter().map(|show| HeldRow::lock(&cluster, show))).await;
    let crowd = || join_all(blocked.iter().chain(&blocked).map(|it| it.buy(0, "fan", 1)));
    let db = connect(&cluster).await;
    let waiters = async || {
        let count = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        db.query_one(count, &[]).await.unwrap().get::<_, i64>(0)
    };

    // The twin: until they are known to be blocked, their buyers take all ten.
    let all_taken = eventually("ten wait", async || waiters().await == 10);
    assert_eq!(tally(&tokio::join!(crowd(), all_taken).0), "10 busy");

    let meanwhile = async {
        until_waiting(free.api(0), 10).await;
        eventually("four wait", async || waiters().await >= 4).await;
        assert_eq!(free.buy(0, "ana", 1).await.outcome(), "placed");
        assert!(waiters().await <= 4);
        join_all(rows.into_iter().map(HeldRow::release)).await;
    };
    tokio::join!(crowd(), meanwhile);
}

#[tokio::test]
async fn a_locked_order_stalls_no_other_event_and_no_replay() {
    let cluster = start(plan(1, &["--deadline", "50s"])).await;
    let (show, free) =
        (Show::new(&cluster, "batch", 5).await, Show::new(&cluster, "batch", 5).await);
    let hold = async || show.order(0, "holds", "ana", 1, Some("key")).await;
    let (id, mut db) = (hold().await.order().id, connect(&cluster).await);
    execute(
        &mut db,
        &format!("BEGIN; SELECT FROM orders WHERE event_id = '{}' FOR UPDATE", show.id),
    )
    .await;
    assert_eq!(hold().await.outcome(), "replayed");
    let meanwhile = async {
        until_waiting(show.api(0), 1).await;
        assert_eq!(free.buy(0, "ben", 1).await.outcome(), "placed");
        execute(&mut db, "ROLLBACK").await;
    };
    assert_eq!(tokio::join!(show.settle(0, id, "confirm"), meanwhile).0.outcome(), "ok");
}

async fn orders_read(db: &mut tokio_postgres::Client) -> i64 {
    // A backend reports what it has read as it ends, at the latest.
    let others =
        "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    execute(db, &format!("SELECT pg_terminate_backend(pid, 10000) {others}")).await;
    let read =
        "SELECT idx_tup_fetch + seq_tup_read FROM pg_stat_user_tables WHERE relname = 'orders'";
    db.query_one(read, &[]).await.unwrap().get(0)
}

#[tokio::test]
async fn plans_made_on_empty_tables_read_no_more_of_full_ones() {
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let (mut db, show) = (connect(&cluster).await, Show::new(&cluster, "batch", 1).await);
    let hold_wait_and_cancel = async || {
        let hold = show.hold(0, "ana", 1).await.order().id;
        let waiting = show.wait_for(0, "ben", 1).await.order().id;
        for (order, action) in [(hold, "cancel"), (waiting, "confirm"), (waiting, "cancel")] {
            assert_eq!(show.settle(0, order, action).await.outcome(), "ok");
        }
    };
    hold_wait_and_cancel().await;
    execute(&mut db, "ALTER TABLE orders SET (autovacuum_enabled = off); ANALYZE").await;
    for _ in 0..6 {
        hold_wait_and_cancel().await; // Postgres keeps a plan from its sixth use
    }
    let insert = format!(
        "INSERT INTO orders (event_id, id, created_at, quantity, status, buyer, edits)
         SELECT '{}', gen_random_uuid(), now(), 1, 'cancelled', n, 0 FROM generate_series(1, 20000) n",
        show.id
    );
    execute(&mut db, &insert).await;
    hold_wait_and_cancel().await;
    let read = orders_read(&mut db).await;
    assert!((1..5000).contains(&read), "{read} orders were read");
}

#[tokio::test]
async fn a_buyer_with_very_many_orders_is_counted_only_as_far_as_needed() {
    const ORDERS: i64 = 20_000;
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let mut db = connect(&cluster).await;
    let show = Show::new(&cluster, "batch", 100).await.with(json!({"max_per_buyer": 2})).await;
    for (buyer, status) in [("hoarder", "confirmed"), ("ditherer", "cancelled")] {
        let prefix = &order_id(show.id, buyer, None).simple().to_string()[..16];
        let insert = format!(
            "INSERT INTO orders (event_id, id, created_at, quantity, status, buyer, edits)
             SELECT '{}', ('{prefix}' || lpad(to_hex(n), 16, '0'))::uuid, now(), 1, '{status}', '{buyer}', 0
             FROM generate_series(1, {ORDERS}) n",
            show.id
        );
        execute(&mut db, &insert).await;
    }
    execute(&mut db, "UPDATE events SET version = version + 1").await; // as their commit would have
    let tries = join_all((0..20).map(|_| show.buy(0, "hoarder", 1))).await;
    assert_eq!(tally(&tries), "20 buyer_limit");

    if !ON_CITUS {
        let read = orders_read(&mut db).await;
        assert!((100..ORDERS).contains(&read), "{read} orders were read");
    }

    assert_eq!(show.buy_patiently(0, "key").await.status, 201);
    let mut outcomes = Vec::new();
    for key in ["a", "b", "c"] {
        let buy = async || show.order(0, "purchases", "ditherer", 1, Some(key)).await.status;
        eventually("it is answered", async || buy().await != 503).await;
        outcomes.push(buy().await.as_u16());
    }
    assert_eq!(
        outcomes,
        [201, 201, 409],
        "one whose orders must all be read is still counted right"
    );
}

#[tokio::test]
async fn with_no_job_running_an_overdue_hold_stands_in_nobodys_way() {
    let cluster = start(plan(2, &["--no-jobs"])).await;
    let mut db = connect(&cluster).await;
    for strategy in ["batch", "atomic", "row-lock"] {
        let show = Show::new(&cluster, strategy, 1).await.with(json!({"max_per_buyer": 1})).await;
        make_overdue(&mut db, show.id, show.hold(0, "ana", 1).await.order().id).await;
        make_overdue(&mut db, show.id, show.hold(1, "ben", 1).await.order().id).await;
        make_overdue(&mut db, show.id, show.hold(0, "ben", 1).await.order().id).await;
        assert_eq!(show.send(1, "DELETE", Value::Null, None).await.status, 204);
    }

    let show = Show::with_row(&cluster, 1).await;
    let hold = |on| show.basket(on, "holds", vec![named_seats("stalls", "A-1")]);
    make_overdue(&mut db, show.id, hold(0).await.order().id).await;
    let second = hold(1).await.order().id;
    let waiting = show.basket(0, "waitlist", vec![any("stalls", 1)]).await.order().id;
    make_overdue(&mut db, show.id, second).await;
    assert_eq!(hold(1).await.outcome(), "seat_taken");
    assert_eq!(show.stored(waiting).await.status, Status::Held);
}

#[tokio::test]
async fn sales_go_on_across_a_column_that_a_later_release_adds() {
    let cluster = start(plan(1, &[])).await;
    let mut db = connect(&cluster).await;
    for column in ["one", "two"] {
        for strategy in ["batch", "atomic", "row-lock", "optimistic"] {
            let show =
                Show::new(&cluster, strategy, 5).await.with(json!({"max_per_buyer": 3})).await;
            let hold = show.hold(0, "ana", 2).await.order().id;
            assert_eq!(show.settle(0, hold, "confirm").await.outcome(), "ok");
            assert_eq!((show.feed_that_replays().await.len(), show.counts().await), (2, (3, 0, 2)));
        }
        let show = Show::with_row(&cluster, 1).await;
        let sold = show.basket(0, "purchases", vec![any("stalls", 1)]).await.order().id;
        show.basket(0, "waitlist", vec![any("stalls", 1)]).await.order();
        show.settle(0, sold, "cancel").await.order();
        assert_eq!(show.seat_map().await, "h");
        for table in
            ["events", "orders", "boxoffice_types", "boxoffice_feed", "boxoffice_waiting", "jobs"]
        {
            execute(&mut db, &format!("ALTER TABLE {table} ADD {column} text")).await;
        }
    }
}
