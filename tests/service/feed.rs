//! The feed: every change once, in commit order, with no gap.

use boxoffice::{http::Changes, lab::api::Api, store::feed::Entry};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::*;

#[tokio::test]
async fn every_strategy_tells_every_change_as_it_was_answered() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    for strategy in offered() {
        let show = Show::new(&cluster, strategy.name, 100).await;
        let (bought, hold) =
            (show.buy_with_key(0, "key").await.order(), show.hold(1, "ben", 3).await.order());
        let (id, lapsing) = (hold.id, show.hold(2, "cy", 1).await.order());
        let mut answers = vec![("placed", bought), ("placed", hold), ("placed", lapsing.clone())];
        answers.push(("changed", show.amend(2, id, json!({"quantity": 2})).await.order()));
        answers.push(("confirmed", show.settle(0, id, "confirm").await.order()));
        answers.push(("cancelled", show.settle(1, id, "cancel").await.order()));
        make_overdue(&mut db, show.id, lapsing.id).await;
        answers.push(("expired", show.settle(1, lapsing.id, "cancel").await.order()));
        let no_changes = [
            show.buy_with_key(1, "key").await,
            show.settle(2, id, "cancel").await,
            show.buy(0, "di", 100).await,
        ];
        assert_eq!(tally(&no_changes), "1 ok, 1 replayed, 1 sold_out");
        let feed = show.feed_that_replays().await.into_iter();
        assert_eq!(feed.map(|it| (it.kind.name(), it.order)).collect::<Vec<_>>(), answers);

        let crowd = join_all((0..12).map(|on| show.buy(on, "fan", 1)));
        let overlapping = if strategy.lock.is_some() { 1 } else { 2 };
        let replies = HeldRow::lock(&cluster, &show).await.release_into(overlapping, crowd).await;
        assert_eq!(tally(&replies), "12 placed");
        assert_eq!(show.feed_that_replays().await.len(), 7 + 12);
    }
}

/// Goes on until the sale is over and nothing more comes, whatever fails meanwhile.
async fn follow(show: &Show, over: &CancellationToken) -> Vec<Entry> {
    let (mut feed, mut after) = (Vec::new(), String::new());
    for on in 0.. {
        let was_over = over.is_cancelled();
        let path = show.path(&format!("/changes?limit=9&wait=100ms&after={after}"));
        match show.api(on).get::<Changes>(&path).await {
            Ok(page) if page.items.is_empty() && was_over => break,
            Ok(page) => {
                feed.extend(page.items);
                after = page.next;
            }
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
        }
    }
    feed
}

#[tokio::test]
async fn a_reader_misses_nothing_while_instances_and_postgres_are_killed() {
    let mut cluster = start(plan(2, &[])).await;
    let show = Show::new(&cluster, "batch", 1_000_000).await;
    let (stop, over) = (CancellationToken::new(), CancellationToken::new());
    let shop = async |on: usize| {
        while !stop.is_cancelled() {
            let (api, path) = (show.api(on), show.path("/holds"));
            let Ok(hold) = api.post::<Value>(&path, json!({"buyer": "ana"})).await else {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                continue;
            };
            let action = if on < 4 { "confirm" } else { "cancel" };
            let path = show.path(&format!("/orders/{}/{action}", hold["id"].as_str().unwrap()));
            api.call(Method::POST, &path, None).await.ok();
        }
    };
    let sells_on = async |api: &Api| {
        let mut first = None;
        eventually("more is sold", async || {
            api.event(show.id).await.is_ok_and(|it| it.sold > *first.get_or_insert(it.sold) + 10)
        })
        .await;
    };
    let faults = async {
        sells_on(show.api(0)).await;
        cluster.instances[1].crash();
        cluster.instances[1].restart().await.unwrap();
        sells_on(show.api(1)).await;
        cluster.postgres.crash();
        cluster.postgres.restart().await.unwrap();
        sells_on(show.api(0)).await;
        stop.cancel();
    };
    let sale = async {
        tokio::join!(join_all((0..6).map(shop)), faults);
        over.cancel();
    };
    let (feed, ()) = tokio::join!(follow(&show, &over), sale);
    show.assert_replays(&feed).await;
}

#[tokio::test]
async fn waiting_readers_hold_no_connection_and_wake_for_another_instances_sale() {
    let cluster = start(plan(2, &[])).await;
    let show = Show::new(&cluster, "batch", 10).await;
    let start: Changes = show.get(0, "/changes?wait=10ms").await.json().unwrap();
    assert!(start.items.is_empty());
    let path = format!("/changes?wait=50s&after={}", start.next);
    // Far more readers than the instance has connections: each one that follows must get one too.
    let sale = async {
        for _ in 0..20 {
            assert_eq!(show.get(0, "/changes").await.outcome(), "ok");
        }
        show.buy(1, "ana", 1).await.order()
    };
    let (pages, order) = tokio::join!(join_all((0..200).map(|_| show.get(0, &path))), sale);
    for page in pages {
        let items = page.json::<Changes>().unwrap().items;
        assert_eq!(
            items.into_iter().map(|it| it.order).collect::<Vec<_>>(),
            std::slice::from_ref(&order)
        );
    }
}

#[tokio::test]
async fn a_wrong_cursor_is_refused_and_a_deleted_event_ends_the_wait() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 10).await;
    for query in [
        "after=start",
        "after=9-0",
        "after=9223372036854775807-1",
        "wait=61s",
        "wait=soon",
        "limit=0",
    ] {
        let reply = show.get(0, &format!("/changes?{query}")).await;
        assert!(reply.status == 422 && reply.detail().starts_with(&query[..4]), "{reply:?}");
    }
    let (page, _) =
        tokio::join!(show.get(0, "/changes?wait=50s"), show.send(1, "DELETE", Value::Null, None));
    assert_eq!(page.outcome(), "not_found");
}
