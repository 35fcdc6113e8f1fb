//! What stands behind a sale, what it costs in round trips, and what is advised when its reply is lost.

use std::time::Duration;

use boxoffice::{
    domain::{Books, Command, Expectation, Goods, Kind, Request, Verdict, Write, apply},
    lab::{cluster::Cluster, proxy::Proxy},
    store::{
        Patience, Pool,
        commit::{Commit, Manner},
    },
};
use chrono::Utc;
use futures_util::future::join_all;
use hyper::Method;
use serde_json::json;

use crate::support::*;

async fn behind_a_proxy(cluster: &Cluster) -> (Proxy, Serve) {
    let proxy = Proxy::to(cluster.postgres.port()).await.unwrap();
    let url = proxy.in_front_of(&cluster.postgres.url);
    (proxy, Serve::spawn(&[("DATABASE_URL", &url), ("BOXOFFICE_NO_JOBS", "1")]))
}

#[tokio::test]
async fn a_constraint_stops_an_unguarded_sale_except_in_the_lab() {
    let (real, lab) = tokio::join!(start(plan(1, &[])), shared());
    for (cluster, verdict) in [(&real, Verdict::Correct), (&*lab, Verdict::Oversold)] {
        let show = Show::new(cluster, "atomic", 1).await;
        let mut books = Books::new(show.api(0).event(show.id).await.unwrap(), Utc::now(), None);
        show.buy(0, "ana", 1).await.order();

        let by_hand = format!(
            "BEGIN; UPDATE events SET remaining = remaining - 1 WHERE id = '{}'; ROLLBACK",
            show.id
        );
        let by_hand = connect(cluster).await.batch_execute(&by_hand).await;
        let constraint = by_hand.as_ref().err().and_then(|error| error.as_db_error()?.constraint());
        assert_eq!(constraint, (verdict == Verdict::Correct).then_some("boxoffice_never_oversold"));

        books.event.strategy = "batch".into();
        let request = Request::new(show.id, Kind::Purchase, "ben".into(), Goods::counted(1), None);
        let unguarded = commit_unchecked(cluster, books, Command::Place(request.into())).await;
        assert_eq!(
            (unguarded.is_ok(), show.audit().await.verdict),
            (constraint.is_none(), verdict)
        );
    }
}

#[tokio::test]
async fn a_buyer_whom_an_instance_has_not_seen_is_looked_up_once_another_has_sold() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 9).await.with(json!({"max_per_buyer": 1})).await;
    assert_eq!(show.buy(0, "ben", 1).await.outcome(), "placed");
    let mut books = Books::new(show.api(0).event(show.id).await.unwrap(), Utc::now(), None);
    let (db, ask) = (connect(&cluster).await, "SELECT terms, seller FROM events WHERE id = $1");
    let found = db.query_one(ask, &[&show.id]).await.unwrap();
    let seller: i64 = found.get(1);
    books.event.terms = found.get(0);
    assert_eq!(show.buy(1, "ana", 1).await.outcome(), "placed");
    assert_eq!(show.buy(0, "ana", 1).await.outcome(), "buyer_limit");

    // Each guard holds alone. With both off, she gets a second ticket.
    let request = Request::new(show.id, Kind::Purchase, "ana".into(), Goods::counted(1), None);
    let written = apply(&mut books.clone(), [&Command::Place(request.into())]).writes.pop();
    let Some(Write::Order(change)) = written else { panic!() };
    let (changes, pool) = ([change], Pool::new(&cluster.postgres.url, 1, Patience::Brief).unwrap());
    for (own_commits, on_record, lands) in
        [(2, None, false), (1, Some(seller), false), (2, Some(seller), true)]
    {
        if on_record.is_some() {
            db.execute("UPDATE events SET seller = $2 WHERE id = $1", &[&show.id, &on_record])
                .await
                .unwrap();
        }
        let expected = Expectation::of(&books.event, &changes);
        let mut commit = Commit::default();
        commit.add(show.id, &Expectation { own_commits, unseen: vec![true], ..expected }, &changes);
        let manner = Manner { wait: Duration::from_secs(1), patient: true, lab: true, seller };
        let sent = commit.send(&mut pool.get().await.unwrap(), manner).await.unwrap();
        assert_eq!(sent.landed, [lands]);
    }
}

#[tokio::test]
async fn atomic_and_batch_sell_in_one_round_trip() {
    let cluster = shared().await;
    let (proxy, serve) = behind_a_proxy(&cluster).await;
    let apis = vec![serve.api(None).await];
    // The fewest of several: a connection's first use of a statement also prepares it.
    let round_trips = async |show: Show, body: serde_json::Value| {
        let mut fewest = u64::MAX;
        for key in 0..20 {
            let before = proxy.requests();
            show.send(0, "POST /purchases", body.clone(), Some(&key.to_string())).await.order();
            fewest = fewest.min(proxy.requests() - before);
        }
        fewest
    };
    let plain = async |strategy| {
        round_trips(Show::on(apis.clone(), strategy, 100).await, json!({"buyer": "ana"})).await
    };
    assert_eq!((plain("atomic").await, plain("batch").await), (1, 1));
    assert!(plain("row-lock").await >= 4);
    let seated = Show { apis: apis.clone(), ..Show::with_row(&cluster, 100).await };
    assert_eq!(round_trips(seated, json!({"buyer": "ana", "items": [any("stalls", 2)]})).await, 1);
}

#[tokio::test]
async fn atomic_takes_the_ticket_and_stores_the_order_in_one_statement() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "atomic", 1).await;
    let mut row = HeldRow::lock(&cluster, &show).await;
    let look = async {
        row.until_blocking(1).await;
        let waiting = "SELECT query FROM pg_stat_activity
                       WHERE wait_event_type = 'Lock' AND query LIKE '%remaining >= $2%'";
        let statement = connect(&cluster).await.query(waiting, &[]).await.unwrap();
        row.release().await;
        statement[0].get::<_, String>(0)
    };
    let (reply, statement) = tokio::join!(show.buy(0, "ana", 1), look);
    assert_eq!(reply.outcome(), "placed");
    assert!(statement.contains("UPDATE events") && statement.contains("boxoffice_place_order"));
}

#[tokio::test]
async fn as_many_buyers_contend_as_the_setting_says() {
    let cluster = shared().await;
    for (setting, contenders) in [
        (("BOXOFFICE_NO_JOBS", "1"), 2),
        (("BOXOFFICE_CONTENDERS", "5"), 5),
        (("BOXOFFICE_LAB", "1"), 10),
    ] {
        let serve = Serve::spawn(&[
            ("DATABASE_URL", &cluster.postgres.url),
            ("BOXOFFICE_NO_JOBS", "1"),
            setting,
        ]);
        let show = Show::on(vec![serve.api(None).await], "row-lock", 100).await;
        show.warm_up().await;
        let mut row = HeldRow::lock(&cluster, &show).await;
        let count = async {
            until_waiting(show.api(0), 15).await;
            row.until_blocking(contenders).await;
            tokio::time::sleep(Duration::from_millis(100)).await; // for any more to show
            let blocked = row.blocking().await;
            row.release().await;
            blocked
        };
        let (replies, blocked) =
            tokio::join!(join_all((0..15).map(|_| show.buy(0, "ana", 1))), count);
        assert_eq!((&*tally(&replies), blocked), ("15 placed", contenders));
    }
}

#[tokio::test]
async fn a_lost_reply_invites_a_retry_only_where_that_is_safe() {
    let cluster = shared().await;
    let (proxy, serve) = behind_a_proxy(&cluster).await;
    let show = Show::on(vec![serve.api(None).await], "batch", 10).await;
    let (api, purchases) = (show.api(0), show.path("/purchases"));
    show.warm_up().await;
    for (path, body, commit) in [
        (&*purchases, json!({"buyer": "ana"}), &b"\x09confirmed"[..]),
        ("/events", json!({"name": "x", "capacity": 1}), &b"; COMMIT"[..]),
    ] {
        for key in [None, Some(show.id.to_string())] {
            let send = async || {
                let mut request = api.request(Method::POST, path);
                if let Some(key) = &key {
                    request = request.header("Idempotency-Key", key);
                }
                api.send(request.body(body.to_string().into()).unwrap()).await.unwrap()
            };
            proxy.lose_next_reply_to(&[commit]);
            let reply = send().await;
            assert_eq!(reply.outcome(), "outcome_unknown");
            assert_eq!(reply.header("retry-after").is_some(), key.is_some());
            if key.is_some() {
                assert_eq!(send().await.outcome(), "replayed");
            } else {
                let problem = reply.problem().unwrap().particulars;
                let made: serde_json::Value = api.get(&problem.location.unwrap()).await.unwrap();
                assert_eq!(made["id"], json!(problem.id));
            }
        }
    }
    assert_eq!(show.counts().await, (8, 0, 2));
}
