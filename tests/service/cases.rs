//! Failures seen in other shops that need no race, under every safe strategy.

use std::collections::HashSet;

use boxoffice::{
    domain::{Order, Status},
    http::Page,
    strategy::Strategy,
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::json;
use uuid::Uuid;

use crate::support::*;

#[tokio::test]
async fn a_key_used_for_another_request_is_a_mismatch() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 10).await;
        assert_eq!(show.buy_with_key(0, "bought").await.outcome(), "placed");
        let hold = show.order(0, "holds", "ana", 1, Some("held")).await.order();
        assert_eq!(show.settle(1, hold.id, "confirm").await.order().expires_at, None);
        for (route, quantity, key) in
            [("purchases", 2, "bought"), ("holds", 1, "bought"), ("purchases", 1, "held")]
        {
            let reply = show.order(1, route, "ana", quantity, Some(key)).await;
            assert_eq!((reply.status.as_u16(), &*reply.outcome()), (422, "idempotency_mismatch"));
        }
        assert_eq!(show.counts().await, (8, 0, 2));
        // A key belongs to its buyer.
        assert_eq!(show.order(2, "purchases", "ben", 2, Some("bought")).await.outcome(), "placed");
    }
}

#[tokio::test]
async fn a_refusal_is_not_remembered_and_an_order_is() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 1).await;
        let first = show.buy_with_key(0, "first").await.order();
        let refused = show.buy_with_key(1, "second").await;
        assert_eq!(
            (&*refused.outcome(), refused.problem().unwrap().remaining),
            ("sold_out", Some(0))
        );
        let replay = show.buy_with_key(2, "first").await;
        assert_eq!((&*replay.outcome(), replay.order()), ("replayed", first.clone()));

        show.settle(2, first.id, "cancel").await.order();
        let replay = show.buy_with_key(1, "first").await.order();
        assert_eq!((replay.id, replay.status), (first.id, Status::Cancelled));
        assert_eq!(show.buy_with_key(1, "second").await.outcome(), "placed");
        assert_eq!(show.counts().await, (0, 0, 1));
    }
}

#[tokio::test]
async fn an_expired_hold_goes_back_on_sale_and_cannot_be_confirmed() {
    let cluster = shared().await;
    let lapse = async |strategy: &Strategy| {
        let settings = json!({"hold_seconds": 1, "max_per_buyer": 2});
        let show = Show::new(&cluster, strategy.name, 2).await.with(settings).await;
        let hold = show.hold(0, "ana", 2).await.order();
        assert_eq!((hold.expires_at.unwrap() - hold.created_at).num_milliseconds(), 1000);
        show.until_counts((2, 0, 0)).await; // only the job can have done this
        assert_eq!(show.buy(1, "ana", 2).await.outcome(), "placed", "{}", strategy.name);
        assert_eq!(show.settle(2, hold.id, "confirm").await.outcome(), "hold_expired");
        assert_eq!(show.counts().await, (0, 0, 2), "{}", strategy.name);
    };
    join_all(safe().into_iter().map(lapse)).await;
}

#[tokio::test]
async fn more_holds_than_one_transaction_takes_all_expire() {
    let cluster = shared().await;
    let shows = join_all((0..2).map(|_| Show::new(&cluster, "batch", 12_001))).await;
    let mut db = connect(&cluster).await;
    for show in &shows {
        assert_eq!(show.hold(0, "in time", 1).await.outcome(), "placed");
        let overdue = format!(
            "UPDATE events SET remaining = 0, held = capacity WHERE id = '{0}';
             INSERT INTO orders (event_id, id, created_at, expires_at, quantity, status, buyer, edits)
             SELECT '{0}', gen_random_uuid(), now(), now(), 1, 'held', n, 0 FROM generate_series(1, 12000) n",
            show.id
        );
        execute(&mut db, &overdue).await;
    }
    for show in shows {
        show.until_counts((12_000, 1, 0)).await;
    }
}

#[tokio::test]
async fn cancelling_everything_frees_the_stock_and_the_limits() {
    let cluster = shared().await;
    for strategy in safe() {
        let show =
            Show::new(&cluster, strategy.name, 6).await.with(json!({"max_per_buyer": 2})).await;
        for _ in 0..2 {
            let orders = [
                show.buy(0, "ana", 2).await,
                show.hold(1, "ben", 2).await,
                show.buy(2, "cy", 2).await,
            ];
            assert_eq!(show.counts().await, (0, 2, 4));
            assert_eq!(show.buy(0, "ben", 1).await.outcome(), "buyer_limit");
            for (on, order) in orders.iter().enumerate() {
                assert_eq!(show.settle(on + 1, order.order().id, "cancel").await.outcome(), "ok");
            }
            let late = show.settle(0, orders[1].order().id, "confirm").await;
            assert_eq!(late.outcome(), "order_cancelled");
            assert_eq!(show.counts().await, (6, 0, 0));
        }
    }
}

#[tokio::test]
async fn capacity_cannot_go_below_sold_plus_held() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 10).await;
        assert_eq!(tally(&[show.buy(0, "ana", 3).await, show.hold(1, "ben", 2).await]), "2 placed");
        let refused = show.change(2, json!({"capacity": 4, "name": "Renamed"})).await;
        assert_eq!(refused.outcome(), "capacity_too_low");
        assert_eq!(show.api(0).event(show.id).await.unwrap().name, "Concert");
        assert_eq!(show.change(2, json!({"capacity": 5})).await.outcome(), "ok");
        assert_eq!(show.buy(0, "cy", 1).await.outcome(), "sold_out");
        assert_eq!(show.counts().await, (0, 2, 3));
    }
}

#[tokio::test]
async fn paging_during_a_sale_repeats_and_misses_nothing() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 100).await;
        // A buyer's orders lie side by side, so it takes new buyers to land all over the list.
        let buy = async |number: usize| show.buy(number, &format!("buyer-{number}"), 1).await;
        let at_start = join_all((0..9).map(buy)).await;
        let (mut seen, mut next) = (HashSet::new(), Some(Uuid::nil()));
        while let Some(after) = next {
            let path = show.path(&format!("/orders?limit=3&after={after}"));
            let (page, sale) =
                tokio::join!(show.api(seen.len()).get::<Page<Order>>(&path), buy(9 + seen.len()));
            let page = page.unwrap();
            assert!(sale.outcome() == "placed" && page.items.len() <= 3);
            assert!(page.items.iter().all(|order| seen.insert(order.id)), "an order came twice");
            next = page.next;
        }
        assert!(at_start.iter().all(|reply| seen.contains(&reply.order().id)));
    }
}

#[tokio::test]
async fn a_bad_order_names_its_field_and_sells_nothing() {
    let cluster = shared().await;
    let quantities =
        [json!(0), json!(-1), json!(1.5), json!(1e30), json!(u64::MAX), json!("2"), json!(null)];
    let buyers = [json!(""), json!("x".repeat(256)), json!("a\0b"), json!(7), json!(null)];
    let bodies: Vec<_> =
        (quantities.iter().map(|bad| ("quantity", json!({"buyer": "ana", "quantity": bad}))))
            .chain(buyers.iter().map(|bad| ("buyer", json!({"buyer": bad}))))
            .chain([("quantitty", json!({"buyer": "ana", "quantitty": 2})), ("buyer", json!({}))])
            .collect();
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 10).await;
        for (on, (field, body)) in bodies.iter().enumerate() {
            for route in ["/purchases", "/holds"] {
                let reply =
                    show.api(on).call(Method::POST, &show.path(route), Some(body)).await.unwrap();
                assert_eq!((reply.status.as_u16(), &*reply.outcome()), (422, "invalid_request"));
                assert!(reply.detail().contains(field), "{body}: {}", reply.detail());
            }
        }
        let too_many = show.buy(0, "ana", 1_000_000_000).await;
        assert_eq!(too_many.problem().unwrap().remaining, Some(10));
        assert_eq!(show.counts().await, (10, 0, 0));
    }
}

#[tokio::test]
async fn names_and_keys_come_back_as_sent() {
    let cluster = shared().await;
    // The longest that there can be, in characters of four bytes.
    let longest: String =
        (0..255).filter_map(|i| char::from_u32(0x20000 + i * 7919 % 40_000)).collect();
    let names = [
        "Zoë",
        "Zoe\u{308}",
        "张伟 🎟",
        "O'Neil \"x\"; --",
        "<b>&amp;</b>",
        "{a,\\}",
        "NULL",
        &longest,
    ];
    for strategy in safe() {
        let show =
            Show::new(&cluster, strategy.name, 10).await.with(json!({"max_per_buyer": 1})).await;
        for (on, name) in names.into_iter().enumerate() {
            let placed = show.order(on, "purchases", name, 1, Some(name)).await.order();
            let replay = show.order(on + 1, "purchases", name, 1, Some(name)).await;
            assert_eq!((&*replay.order().buyer, replay.order().id), (name, placed.id));
            assert_eq!(show.change(on, json!({"name": name})).await.outcome(), "ok");
            assert_eq!(show.api(on + 1).event(show.id).await.unwrap().name, name);
        }
    }
}
