//! Ticket types and baskets, and the limits on an event's size.

use boxoffice::domain::{Books, Command, Event, Goods, Kind, Request, Verdict};
use chrono::Utc;
use hyper::Method;
use serde_json::{Value, json};

use crate::support::*;

fn two_types(vip: i64) -> Value {
    json!([{"name": "vip", "capacity": vip}, {"name": "standard"}])
}

#[tokio::test]
async fn the_last_ticket_goes_to_one_of_two_types() {
    let cluster = shared().await;
    let baskets = vec![vec![any("vip", 1)], vec![any("standard", 1)]];
    let show = Show::with_types(&cluster, 1, two_types(5)).await;
    assert_eq!(tally(&show.race_baskets(&cluster, baskets.clone()).await), "1 placed, 1 sold_out");
    assert_eq!(show.counts().await, (0, 0, 1));

    let twin = Show::with_types(&cluster, 1, two_types(5)).await;
    let books = Books::new(twin.api(0).event(twin.id).await.unwrap(), Utc::now(), None);
    for basket in baskets {
        let goods = Goods::basket(serde_json::from_value(basket.into()).unwrap());
        let request = Request::new(twin.id, Kind::Purchase, "ana".into(), goods, None);
        commit_unchecked(&cluster, books.clone(), Command::Place(request.into())).await.unwrap();
    }
    assert_eq!(twin.audit().await.verdict, Verdict::Oversold);
}

#[tokio::test]
async fn the_last_ticket_of_a_type_sells_once_and_the_loser_takes_nothing_else() {
    let cluster = shared().await;
    let show = Show::with_types(&cluster, 100, two_types(1)).await;
    let replies =
        show.race_baskets(&cluster, vec![vec![any("standard", 2), any("vip", 1)]; 3]).await;
    assert_eq!(tally(&replies), "1 placed, 2 sold_out");
    for problem in replies.iter().filter_map(|reply| reply.problem()) {
        assert_eq!(
            (problem.particulars.ticket_type, problem.remaining),
            (Some("vip".into()), Some(0))
        );
    }
    assert_eq!(show.counts().await, (97, 0, 3));
}

#[tokio::test]
async fn a_type_on_two_lines_counts_together() {
    let cluster = shared().await;
    let show = Show::with_types(&cluster, 100, two_types(3)).await;
    let twice = |second| vec![any("vip", 2), any("vip", second)];
    assert_eq!(show.basket(0, "purchases", twice(2)).await.outcome(), "sold_out");
    assert_eq!(show.counts().await, (100, 0, 0));
    assert_eq!(show.basket(1, "holds", twice(1)).await.order().quantity, 3);
}

#[tokio::test]
async fn a_type_that_is_sold_out_or_lowered_stops_no_other() {
    let cluster = shared().await;
    let show = Show::with_types(&cluster, 10, two_types(5)).await;
    show.warm_up().await;
    show.basket(0, "purchases", vec![any("vip", 1)]).await.order();
    show.basket(1, "holds", vec![any("vip", 1)]).await.order();
    for too_low in [two_types(1), json!([{"name": "standard"}]), json!([])] {
        let change = json!({"name": "Other", "types": too_low});
        assert_eq!(show.change(2, change).await.outcome(), "capacity_too_low");
    }
    let event: Event = show.change(2, json!({"types": two_types(2)})).await.json().unwrap();
    let counts = event.types.iter().map(|kind| (kind.sold, kind.held, kind.remaining));
    assert_eq!((&*event.name, counts.collect::<Vec<_>>()), ("Concert", vec![(1, 1, 0), (0, 0, 8)]));
    for on in 0..3 {
        assert_eq!(show.basket(on, "purchases", vec![any("vip", 1)]).await.outcome(), "sold_out");
        assert_eq!(
            show.basket(on, "purchases", vec![any("standard", 1)]).await.outcome(),
            "placed"
        );
    }
    assert_eq!(show.counts().await, (5, 1, 4));
}

#[tokio::test]
async fn goods_that_the_event_does_not_have_are_named() {
    let cluster = shared().await;
    let typed = Show::with_types(&cluster, 10, two_types(5)).await;
    let plain = Show::new(&cluster, "atomic", 10).await;
    let both = json!({"buyer": "ana", "quantity": 1, "items": [any("vip", 1)]});
    for (reply, cause) in [
        (typed.buy(0, "ana", 1).await, "vip"),
        (typed.basket(1, "holds", vec![any("VIP", 1)]).await, "VIP"),
        (typed.basket(2, "holds", vec![]).await, "items"),
        (typed.basket(0, "holds", vec![any("standard", 1); 101]).await, "100"),
        (typed.basket(0, "holds", vec![json!({"type": "vip"})]).await, "quantity"),
        (typed.basket(0, "holds", vec![named_seats("vip", "A-1")]).await, "A-1"),
        (typed.send(0, "POST /holds", both, None).await, "not both"),
        (plain.basket(0, "purchases", vec![any("vip", 1)]).await, "no types"),
    ] {
        assert!(reply.status == 422 && reply.detail().contains(cause), "{reply:?}");
    }
    assert_eq!((typed.audit().await.orders, plain.audit().await.orders), (0, 0));
}

#[tokio::test]
async fn types_windows_and_the_waiting_list_need_batch() {
    let cluster = shared().await;
    let plain = Show::new(&cluster, "row-lock", 0).await;
    let typed = Show::with_types(&cluster, 10, two_types(5)).await;
    let awaited = Show::new(&cluster, "batch", 0).await;
    awaited.wait_for(0, "ana", 1).await.order();
    let new = json!({"name": "x", "capacity": 1, "strategy": "atomic", "types": two_types(1)});
    let replies = [
        plain.api(0).call(Method::POST, "/events", Some(&new)).await.unwrap(),
        plain.change(0, json!({"types": two_types(1)})).await,
        plain.change(1, json!({"closes_at": "2100-01-01T00:00:00Z"})).await,
        plain.wait_for(2, "ana", 1).await,
        typed.change(0, json!({"strategy": "atomic"})).await,
        typed.basket(1, "purchases?strategy=atomic", vec![any("vip", 1)]).await,
        awaited.change(1, json!({"strategy": "atomic"})).await,
    ];
    assert_eq!(tally(&replies), "7 strategy_unavailable");
}

#[tokio::test]
async fn an_event_may_be_as_large_as_the_limits_and_no_larger() {
    let cluster = shared().await;
    let hall = |types: usize, seats: i64| -> Value {
        let kind = |n| json!({"name": format!("t{n}"), "rows": [{"name": format!("R{n}"), "seats": seats}]});
        (0..types).map(kind).collect()
    };
    let show = Show::with_types(&cluster, 250_000, hall(100, 2500)).await;
    let last = show.basket(1, "purchases", vec![named_seats("t99", "R99-2500")]).await;
    assert_eq!(last.outcome(), "placed");
    assert!(show.seat_map().await.ends_with("--s"));
    assert_eq!(show.basket(2, "holds", vec![any("t0", 1001)]).await.status, 422);

    let overlap = [json!({"name": "A", "seats": 3}), json!({"name": "A", "seats": 1, "first": 3})];
    for (types, status, cause) in [
        (hall(101, 1), 422, "100 types"),
        (hall(100, 2501), 422, "250000 seats"),
        (json!([{"name": "t", "rows": overlap}]), 422, "A-3"),
        (json!([{"name": "t"}, {"name": "t"}]), 422, "twice"),
        (json!([{"name": "t".repeat(1 << 20)}]), 413, "1048576 bytes"),
    ] {
        let body = json!({"name": "x", "capacity": 1, "types": types});
        let created = show.api(0).call(Method::POST, "/events", Some(&body)).await.unwrap();
        for reply in [created, show.change(1, body).await] {
            assert!(reply.status == status && reply.detail().contains(cause), "{reply:?}");
        }
    }
}

#[tokio::test]
async fn a_change_of_types_strands_no_ticket_no_waiting_order_and_no_rows() {
    let cluster = shared().await;
    let stalls = json!({"types": [{"name": "stalls", "rows": [{"name": "A", "seats": 2}]}]});
    let show = Show::new(&cluster, "batch", 1).await;
    let sold = show.buy(0, "ana", 1).await.order().id;
    assert_eq!(show.change(1, stalls.clone()).await.outcome(), "capacity_too_low");
    let waiting = show.wait_for(0, "ben", 2).await.order().id;
    show.settle(0, sold, "cancel").await.order();
    assert_eq!(show.change(1, stalls.clone()).await.outcome(), "capacity_too_low");
    show.settle(0, waiting, "cancel").await.order();

    let show = show.with(stalls).await;
    let refused = show.change(2, json!({"types": [{"name": "stalls", "capacity": 2}]})).await;
    assert!(refused.outcome() == "invalid_request" && refused.detail().contains("rows"));
}
