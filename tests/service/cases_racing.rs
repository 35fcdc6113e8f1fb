//! Races seen in other shops, under every safe strategy. Each has a twin with the guard off. The
//! event's row is held until the requests overlap, so no race is left to luck.

use boxoffice::{
    domain::{Action, Books, Command, Goods, Kind, Request, Status, Verdict},
    lab::{api::Reply, cluster::Cluster},
    strategy::Strategy,
};
use chrono::Utc;
use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

async fn at_once(
    cluster: &Cluster,
    show: &Show,
    strategy: &Strategy,
    requests: impl Iterator<Item = impl Future<Output = Reply>>,
) -> Vec<Reply> {
    // Behind a distributed lock, only its holder gets as far as the row.
    let overlapping = if strategy.lock.is_some() { 1 } else { 2 };
    HeldRow::lock(cluster, show).await.release_into(overlapping, join_all(requests)).await
}

async fn two_buyers_ask_for_the_last_two(cluster: &Cluster, strategy: &Strategy) -> (Show, String) {
    let show = Show::new(cluster, strategy.name, 2).await;
    let buyers = ["ana", "ben"].into_iter().enumerate().map(|(on, buyer)| show.buy(on, buyer, 2));
    let outcomes = tally(&at_once(cluster, &show, strategy, buyers).await);
    (show, outcomes)
}

#[tokio::test]
async fn the_last_two_tickets_go_to_one_of_two_buyers() {
    let cluster = shared().await;
    for strategy in safe() {
        let (show, outcomes) = two_buyers_ask_for_the_last_two(&cluster, strategy).await;
        assert_eq!(outcomes, "1 placed, 1 sold_out");
        assert_eq!(show.counts().await, (0, 0, 2));
    }
    for unguarded in ["none", "mutex"].into_iter().filter(|_| !ON_CITUS) {
        let (show, outcomes) = two_buyers_ask_for_the_last_two(&cluster, named(unguarded)).await;
        assert_eq!(outcomes, "2 placed");
        let audit = show.audit().await;
        assert_eq!((audit.verdict, audit.oversold, audit.remaining), (Verdict::Oversold, 2, 0));
    }
}

#[tokio::test]
async fn one_request_sent_twenty_times_with_one_key_is_one_order() {
    let cluster = shared().await;
    // With one ticket, the copies must not be told that it is sold out.
    for (strategy, capacity) in
        safe().into_iter().flat_map(|strategy| [(strategy, 1), (strategy, 50)])
    {
        let show = Show::new(&cluster, strategy.name, capacity).await;
        let copies = (0..20).map(|on| show.buy_with_key(on, "key"));
        let replies = at_once(&cluster, &show, strategy, copies).await;
        assert_eq!(tally(&replies), "1 placed, 19 replayed");
        assert!(replies.iter().all(|reply| reply.order() == replies[0].order()));
        assert_eq!(show.counts().await, (capacity - 1, 0, 1));
    }
    let show = Show::new(&cluster, "batch", 50).await;
    assert_eq!(tally(&join_all((0..20).map(|on| show.buy(on, "ana", 1))).await), "20 placed");
}

async fn twenty_keys_against_a_limit_of_one(
    cluster: &Cluster,
    strategy: &Strategy,
) -> (i64, String) {
    let show = Show::new(cluster, strategy.name, 50).await.with(json!({"max_per_buyer": 1})).await;
    let keys: Vec<String> = (0..20).map(|number| format!("key-{number}")).collect();
    let requests = keys.iter().enumerate().map(|(on, key)| show.buy_with_key(on, key));
    let outcomes = tally(&at_once(cluster, &show, strategy, requests).await);
    (show.audit().await.orders, outcomes)
}

#[tokio::test]
async fn a_buyer_cannot_race_past_the_limit() {
    let cluster = shared().await;
    for strategy in safe() {
        let (orders, outcomes) = twenty_keys_against_a_limit_of_one(&cluster, strategy).await;
        assert_eq!((orders, &*outcomes), (1, "19 buyer_limit, 1 placed"));
    }

    let show = Show::new(&cluster, "batch", 50).await.with(json!({"max_per_buyer": 1})).await;
    let books = Books::new(show.api(0).event(show.id).await.unwrap(), Utc::now(), None);
    for _ in 0..2 {
        let request = Request::new(show.id, Kind::Purchase, "ana".into(), Goods::counted(1), None);
        commit_unchecked(&cluster, books.clone(), Command::Place(request.into())).await.unwrap();
    }
    assert_eq!(show.audit().await.orders, 2);
}

#[tokio::test]
async fn an_order_confirmed_or_cancelled_twice_at_once_moves_once() {
    let cluster = shared().await;
    for strategy in safe() {
        let show = Show::new(&cluster, strategy.name, 20).await;
        let hold = show.hold(0, "ana", 20).await.order();
        for (action, status, counts) in
            [("confirm", Status::Confirmed, (0, 0, 20)), ("cancel", Status::Cancelled, (20, 0, 0))]
        {
            let twice = join_all([0, 1].map(|on| show.settle(on, hold.id, action)));
            let replies = HeldRow::lock(&cluster, &show).await.release_into(2, twice).await;
            assert!(replies.iter().all(|reply| reply.order().status == status));
            assert_eq!(show.counts().await, counts);
        }
    }
}

/// The twin of the test above.
#[tokio::test]
async fn an_order_settled_twice_without_the_check_moves_twice() {
    let cluster = shared().await;
    let (confirm, cancel) =
        (Action::Confirm { revive: false }, Action::Cancel { only_if_held: false });
    for (action, sold, remaining) in [(confirm, 40, 0), (cancel, 0, 40)] {
        let show = Show::new(&cluster, "batch", 20).await;
        let hold = show.hold(0, "ana", 20).await.order();
        let mut books =
            Books::new(show.api(0).event(show.id).await.unwrap(), hold.created_at, None);
        let command = Command::FollowUp { order_id: hold.id, action };
        books.insert(hold);
        for _ in 0..2 {
            commit_unchecked(&cluster, books.clone(), command.clone()).await.unwrap();
        }
        let event = show.api(0).event(show.id).await.unwrap();
        assert_eq!((event.sold, event.remaining), (sold, remaining));
        assert_eq!(show.audit().await.verdict, Verdict::Inconsistent);
    }
}

#[tokio::test]
async fn a_hold_cancelled_as_it_expires_returns_its_tickets_once() {
    let cluster = shared().await;
    let race = async |strategy: &Strategy| {
        let show = Show::new(&cluster, strategy.name, 5).await;
        let hold = show.hold(0, "ana", 3).await.order();
        let mut row = HeldRow::lock(&cluster, &show).await;
        make_overdue(&mut connect(&cluster).await, show.id, hold.id).await;
        row.until_blocking(1).await; // the job has found the hold
        let twice = join_all([1, 2].map(|on| show.settle(on, hold.id, "cancel")));
        let replies = row.release_into(2, twice).await;
        assert!(replies.iter().all(|reply| reply.order().status == Status::Expired));
        assert_eq!(show.counts().await, (5, 0, 0));
    };
    for strategy in safe() {
        race(strategy).await;
    }
}

#[tokio::test]
async fn a_limit_that_comes_with_more_tickets_holds_for_the_orders_in_its_batch() {
    let cluster = start(plan(1, &["--deadline", "50s"])).await;
    let show = Show::new(&cluster, "batch", 1).await;
    show.buy(0, "ana", 1).await.order();
    let mut row = HeldRow::lock(&cluster, &show).await;
    // The first request keeps the event's lane busy, so the other two go in one batch.
    let next_batch = async {
        row.until_blocking(1).await;
        let release = async {
            until_waiting(show.api(0), 3).await;
            row.release().await;
        };
        let change = show.change(0, json!({"capacity": 5, "max_per_buyer": 1}));
        tokio::join!(change, show.buy(0, "ana", 1), release)
    };
    let (_, (change, purchase, ())) = tokio::join!(show.change(0, json!({})), next_batch);
    assert_eq!((change.status.as_u16(), purchase.status.as_u16()), (200, 409));
    assert_eq!(show.counts().await, (4, 0, 1));
}
