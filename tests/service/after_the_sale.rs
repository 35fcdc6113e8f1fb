//! Partial refunds, abandoned baskets, late payments, and creating and deleting events.

use boxoffice::domain::{Event, Status};
use chrono::TimeDelta;
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

#[tokio::test]
async fn four_tickets_cut_to_three_twice_free_one_and_the_key_still_replays() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 4).await;
        let buy = |on| show.order(on, "purchases", "ana", 4, Some("key"));
        let order = buy(0).await.order();
        let twice = join_all([0, 1].map(|on| show.amend(on, order.id, json!({"quantity": 3}))));
        for reply in show.race(&cluster, twice).await {
            assert_eq!((reply.order().quantity, reply.order().status), (3, Status::Confirmed));
        }
        assert_eq!(show.counts().await, (1, 0, 3));
        assert_eq!(show.feed_that_replays().await.len(), 2);

        let replay = buy(2).await;
        assert_eq!((&*replay.outcome(), replay.order().quantity), ("replayed", 3));
        let other = show.order(1, "purchases", "ana", 3, Some("key")).await;
        assert_eq!(other.outcome(), "idempotency_mismatch");
        for wrong in [0, 4] {
            assert_eq!(show.amend(0, order.id, json!({"quantity": wrong})).await.status, 422);
        }
        assert_eq!(show.buy(1, "ben", 1).await.outcome(), "placed");
    }
}

#[tokio::test]
async fn a_basket_keeps_what_is_named() {
    let cluster = shared().await;
    let types =
        json!([{"name": "stalls", "rows": [{"name": "A", "seats": 4}]}, {"name": "standing"}]);
    let show = Show::with_types(&cluster, 10, types).await;
    let basket = json!({"buyer": "ana", "items": [any("stalls", 4), any("standing", 2)]});
    let buy = |on| show.send(on, "POST /purchases", basket.clone(), Some("key"));
    let order = buy(0).await.order();
    for wrong in [
        json!({"quantity": 3}),
        json!({"items": [named_seats("stalls", "A-5")]}),
        json!({"items": [any("standing", 3)]}),
        json!({"items": [any("stalls", 3), any("stalls", 2)]}),
    ] {
        assert_eq!(show.amend(1, order.id, wrong).await.status, 422);
    }
    let keep =
        json!({"items": [any("stalls", 1), named_seats("stalls", "A-4"), any("standing", 1)]});
    for on in 0..3 {
        assert_eq!(seats_of(&show.amend(on, order.id, keep.clone()).await.order()), "A-1 A-4");
    }
    assert_eq!((&*show.seat_map().await, show.counts().await), ("s--s", (7, 0, 3)));
    assert_eq!(buy(1).await.outcome(), "replayed");
}

#[tokio::test]
async fn an_abandoned_baskets_cancel_never_undoes_a_payment() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 10).await;
    let drop = |id| show.settle_with(1, id, "cancel", json!({"only_if": "held"}));
    let paid = show.hold(0, "ana", 2).await.order().id;
    assert!(show.settle(0, paid, "confirm").await.order().confirmed_at.is_some());
    assert_eq!(drop(paid).await.outcome(), "order_confirmed");
    assert_eq!(show.counts().await, (8, 0, 2));

    let abandoned = show.hold(0, "ben", 1).await.order().id;
    for _ in 0..2 {
        let order = drop(abandoned).await.order();
        assert!(order.status == Status::Cancelled && order.ended_at.is_some());
    }

    let id = show.hold(0, "cy", 1).await.order().id;
    let both = async { tokio::join!(show.settle(0, id, "confirm"), drop(id)) };
    let (confirm, cancel) = show.race(&cluster, both).await;
    match (&*confirm.outcome(), &*cancel.outcome(), show.stored(id).await.status) {
        ("ok", "order_confirmed", Status::Confirmed)
        | ("order_cancelled", "ok", Status::Cancelled) => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn only_a_live_hold_gets_a_new_end() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    let show = Show::new(&cluster, "atomic", 10).await;
    let (hold, now) = (show.hold(0, "ana", 1).await.order().id, clock(&db).await);
    let end_in = |id, days| show.amend(1, id, json!({"expires_at": now + TimeDelta::days(days)}));
    assert_eq!(end_in(hold, 1).await.order().expires_at, Some(now + TimeDelta::days(1)));
    assert_eq!(tally(&[end_in(hold, -1).await, end_in(hold, 31).await]), "2 invalid_request");
    assert_eq!(
        end_in(show.buy(0, "ben", 1).await.order().id, 1).await.outcome(),
        "order_confirmed"
    );
    make_overdue(&mut db, show.id, hold).await;
    assert_eq!(end_in(hold, 2).await.outcome(), "hold_expired");
    assert_eq!(show.counts().await, (9, 0, 1));
}

#[tokio::test]
async fn a_hold_extended_as_it_expires_leaves_its_seat_one_owner() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    let show = Show::with_row(&cluster, 1).await;
    let hold = show.basket(0, "holds", vec![any("stalls", 1)]).await.order();
    show.warm_up().await;
    let later = json!({"expires_at": clock(&db).await + TimeDelta::hours(1)});
    let mut row = HeldRow::lock(&cluster, &show).await;
    let rival = async {
        row.until_blocking(1).await; // the extension has found the hold alive
        make_overdue(&mut db, show.id, hold.id).await;
        row.release_into(2, show.basket(1, "holds", vec![any("stalls", 1)])).await
    };
    let (extension, rival) = tokio::join!(show.amend(0, hold.id, later), rival);
    let outcomes = tally(&[extension, rival]);
    assert!(["1 ok, 1 sold_out", "1 hold_expired, 1 placed"].contains(&&*outcomes), "{outcomes}");
    assert_eq!((&*show.seat_map().await, show.counts().await), ("h", (0, 1, 0)));
}

#[tokio::test]
async fn a_hold_revived_as_another_buyer_takes_its_seat_leaves_it_one_owner() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 2).await;
    let seat = || vec![named_seats("stalls", "A-2")];
    let hold = show.basket(0, "holds", seat()).await.order().id;
    make_overdue(&mut connect(&cluster).await, show.id, hold).await;
    assert_eq!(show.settle(0, hold, "confirm").await.outcome(), "hold_expired");
    let revive = show.settle_with(0, hold, "confirm", json!({"revive": true}));
    let both = async { tokio::join!(revive, show.basket(1, "purchases", seat())) };
    let outcomes = tally(&<[_; 2]>::from(show.race(&cluster, both).await));
    assert!(["1 ok, 1 seat_taken", "1 placed, 1 seat_taken"].contains(&&*outcomes), "{outcomes}");
    assert_eq!((&*show.seat_map().await, show.counts().await), ("-s", (1, 0, 1)));
}

#[tokio::test]
async fn a_late_payment_revives_a_hold_within_the_stock_and_the_limit() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    for strategy in safe() {
        let show =
            Show::new(&cluster, strategy.name, 3).await.with(json!({"max_per_buyer": 2})).await;
        let hold = show.hold(0, "ana", 2).await.order().id;
        make_overdue(&mut db, show.id, hold).await;
        assert_eq!(show.settle(0, hold, "confirm").await.outcome(), "hold_expired");
        let revive = |on| show.settle_with(on, hold, "confirm", json!({"revive": true}));
        for (buyer, quantity, refusal) in [("ana", 1, "buyer_limit"), ("ben", 2, "sold_out")] {
            let other = show.buy(1, buyer, quantity).await.order().id;
            assert_eq!(revive(2).await.outcome(), refusal);
            show.settle(1, other, "cancel").await.order();
        }
        for on in 0..2 {
            let order = revive(on).await.order();
            assert_eq!((order.status, order.ended_at), (Status::Confirmed, None));
        }
        assert_eq!(show.buy(1, "cy", 2).await.outcome(), "sold_out");
        assert_eq!(show.counts().await, (1, 0, 2));
        show.settle(0, hold, "cancel").await.order();
        assert_eq!(revive(1).await.outcome(), "order_cancelled");
    }
}

#[tokio::test]
async fn an_event_deleted_as_a_purchase_arrives_is_gone_or_in_use() {
    let cluster = shared().await;
    let db = connect(&cluster).await;
    for strategy in safe() {
        for deletes_first in [true, false] {
            let show = Show::new(&cluster, strategy.name, 5).await;
            show.settle(0, show.buy(0, "ana", 1).await.order().id, "cancel").await.order();
            show.warm_up().await;
            let ask = async |deletes| match deletes {
                true => show.send(0, "DELETE", Value::Null, None).await.status.as_u16(),
                false => show.buy(1, "ben", 1).await.status.as_u16(),
            };
            let mut row = HeldRow::lock(&cluster, &show).await;
            let second = async {
                row.until_blocking(1).await;
                row.release_into(2, ask(!deletes_first)).await
            };
            let mut statuses = <[_; 2]>::from(tokio::join!(ask(deletes_first), second));
            statuses.sort_unstable();
            let left = "SELECT (SELECT count(*) FROM orders WHERE event_id = $1)
                             + (SELECT count(*) FROM boxoffice_feed WHERE event_id = $1)";
            let left: i64 = db.query_one(left, &[&show.id]).await.unwrap().get(0);
            match (statuses, left, show.get(2, "").await.status.as_u16()) {
                ([204, 404], 0, 404) | ([201, 409], 5, 200) => {}
                other => panic!("{other:?}"),
            }
        }
    }
}

#[tokio::test]
async fn an_event_created_many_times_with_one_key_is_one_event() {
    let cluster = shared().await;
    let (apis, key) = (cluster.apis().unwrap(), Uuid::new_v4().to_string());
    let create = async |on: usize, seats: i64| {
        let types = json!([{"name": "stalls", "rows": [{"name": "A", "seats": seats}]}]);
        let body = json!({"name": "x", "capacity": 9, "types": types}).to_string();
        let request = apis[on % 3].request(Method::POST, "/events").header("Idempotency-Key", &key);
        apis[on % 3].send(request.body(body.into()).unwrap()).await.unwrap()
    };
    let replies = join_all((0..9).map(|on| create(on, 2))).await;
    assert_eq!(tally(&replies), "1 placed, 8 replayed");
    let event: Event = replies[0].json().unwrap();
    assert!(replies.iter().all(|reply| reply.json::<Event>().unwrap() == event));
    assert_eq!(create(0, 3).await.outcome(), "idempotency_mismatch");

    let show = Show { id: event.id, apis: apis.clone() };
    assert_eq!(show.send(1, "DELETE", Value::Null, None).await.status, 204);
    assert_eq!(create(2, 2).await.outcome(), "idempotency_mismatch");
}
