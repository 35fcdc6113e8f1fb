//! The waiting list: what comes free goes, in the same commit, to the oldest order that it can fill.

use boxoffice::domain::Status;
use futures_util::future::join_all;
use serde_json::json;
use uuid::Uuid;

use crate::support::*;

async fn join(show: &Show, quantities: &[i64]) -> Vec<Uuid> {
    let mut ids = Vec::new();
    for (ahead, quantity) in quantities.iter().enumerate() {
        let order = show.wait_for(ahead, &format!("fan-{ahead}"), *quantity).await.order();
        assert_eq!((order.status, order.position), (Status::Waiting, Some(ahead as i64 + 1)));
        ids.push(order.id);
    }
    ids
}

/// Each order's position, or its status if it no longer waits.
async fn line(show: &Show, ids: &[Uuid]) -> String {
    let orders = join_all(ids.iter().map(|id| show.stored(*id))).await;
    let words =
        orders.iter().map(|it| it.position.map_or(it.status.name().into(), |n| n.to_string()));
    words.collect::<Vec<String>>().join(" ")
}

#[tokio::test]
async fn a_freed_ticket_goes_to_the_oldest_order_that_fits_and_not_to_those_who_poll() {
    let cluster = shared().await;
    for people_wait in [true, false] {
        let show = Show::new(&cluster, "batch", 1).await;
        let sold = show.buy(0, "ana", 1).await.order().id;
        let ids = join(&show, if people_wait { &[2, 1, 1] } else { &[] }).await;
        let poll = async |on| loop {
            let is_last_try = show.stored(sold).await.status == Status::Cancelled;
            if show.buy(on, "poller", 1).await.outcome() == "placed" || is_last_try {
                break;
            }
        };
        tokio::join!(join_all((0..6).map(poll)), show.settle(0, sold, "cancel"));
        let expected = if people_wait { ("1 held 2", (0, 1, 0)) } else { ("", (0, 0, 1)) };
        assert_eq!((&*line(&show, &ids).await, show.counts().await), expected);
    }
}

#[tokio::test]
async fn one_who_joins_as_a_ticket_comes_free_is_not_left_waiting() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 1).await;
    let sold = show.buy(0, "ana", 1).await.order().id;
    show.warm_up().await;
    let mut row = HeldRow::lock(&cluster, &show).await;
    let cancel = async {
        row.until_blocking(1).await; // so the cancellation is decided with nobody waiting
        row.release_into(2, show.settle(1, sold, "cancel")).await
    };
    let (joined, _) = tokio::join!(show.wait_for(0, "ben", 1), cancel);
    assert_eq!(line(&show, &[joined.order().id]).await, "held");
    assert_eq!(show.counts().await, (0, 1, 0));
}

#[tokio::test]
async fn an_offer_that_expires_or_is_declined_passes_on_for_good() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 0).await;
    let ids = join(&show, &[1, 1, 1, 1]).await;
    assert_eq!(show.settle(0, ids[1], "confirm").await.outcome(), "order_waiting");
    show.settle(1, ids[1], "cancel").await.order();
    let show = show.with(json!({"capacity": 1})).await;
    assert_eq!(line(&show, &ids).await, "held cancelled 1 2");

    make_overdue(&mut connect(&cluster).await, show.id, ids[0]).await;
    eventually("it passes on", async || line(&show, &ids).await == "expired cancelled held 1")
        .await;
    let late = show.settle_with(2, ids[0], "confirm", json!({"revive": true})).await;
    assert_eq!(late.outcome(), "sold_out");
    show.settle(2, ids[2], "cancel").await.order();
    assert_eq!(show.settle(0, ids[3], "confirm").await.outcome(), "ok");
    show.settle(1, ids[3], "cancel").await.order();
    assert_eq!(line(&show, &ids).await, "expired cancelled cancelled cancelled");
    assert_eq!(show.counts().await, (1, 0, 0));

    let kinds: Vec<_> = show.feed_that_replays().await.iter().map(|it| it.kind.name()).collect();
    let since_joining = "cancelled offered expired offered cancelled offered confirmed cancelled";
    assert_eq!(kinds[4..].join(" "), since_joining);
}

#[tokio::test]
async fn a_passer_by_gets_only_what_no_waiting_order_can_use() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 0).await;
    let ids = join(&show, &[2, 9, 2, 3]).await;
    let show = show.with(json!({"capacity": 6})).await;
    assert_eq!(line(&show, &ids).await, "held 1 held 2");
    assert_eq!(show.buy(1, "ana", 1).await.outcome(), "placed");

    let content_with_less = show.amend(2, ids[3], json!({"quantity": 1})).await.order();
    assert_eq!((content_with_less.status, content_with_less.position), (Status::Held, None));
    assert_eq!(show.counts().await, (0, 5, 1));
    show.feed_that_replays().await;
}

#[tokio::test]
async fn a_waiting_order_counts_toward_the_limit_and_its_key_replays() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 1).await.with(json!({"max_per_buyer": 2})).await;
    let join = |on| show.order(on, "waitlist", "ana", 2, Some("key"));
    assert_eq!(
        tally(&show.race(&cluster, join_all((0..3).map(join))).await),
        "1 placed, 2 replayed"
    );
    assert_eq!(show.buy(1, "ana", 1).await.outcome(), "buyer_limit");
    assert_eq!(
        show.order(1, "holds", "ana", 2, Some("key")).await.outcome(),
        "idempotency_mismatch"
    );
    assert_eq!(show.wait_for(2, "ben", 1).await.order().status, Status::Held);
    assert_eq!(show.change(0, json!({"capacity": 3})).await.outcome(), "ok");
    let replay = join(2).await;
    assert_eq!((&*replay.outcome(), replay.order().status), ("replayed", Status::Held));
}

#[tokio::test]
async fn a_party_waits_until_seats_are_free_side_by_side() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 4).await;
    let sold = show.basket(0, "purchases", vec![any("stalls", 4)]).await.order().id;
    let pair = show.basket(1, "waitlist", vec![any("stalls", 2)]).await.order().id;
    show.amend(2, sold, json!({"items": [named_seats("stalls", "A-2 A-4")]})).await.order();
    assert_eq!((&*line(&show, &[pair]).await, &*show.seat_map().await), ("1", "-s-s"));
    show.amend(0, sold, json!({"quantity": 1})).await.order();
    assert_eq!(seats_of(&show.stored(pair).await), "A-3 A-4");
    assert_eq!((&*show.seat_map().await, show.counts().await), ("-shh", (1, 2, 1)));
}

/// More than one stretch of positions, and more offers than one call of the commit takes.
#[tokio::test]
async fn a_long_line_keeps_its_order() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 0).await;
    let mut joined: Vec<(i64, Uuid)> = Vec::new();
    for _ in 0..13 {
        let replies = join_all((0..100).map(|on| show.wait_for(on, "fan", 1))).await;
        joined.extend(
            replies.iter().map(|reply| (reply.order().position.unwrap(), reply.order().id)),
        );
    }
    joined.sort_unstable();
    assert!(joined.iter().map(|(position, _)| *position).eq(1..=1300));
    let watched = [0, 1099, 1100, 1299].map(|index| joined[index].1);
    assert_eq!(line(&show, &watched).await, "1 1100 1101 1300");
    let show = show.with(json!({"capacity": 1100})).await;
    assert_eq!(line(&show, &watched).await, "held held 1 200");
    assert_eq!(show.counts().await, (0, 1100, 0));
}
