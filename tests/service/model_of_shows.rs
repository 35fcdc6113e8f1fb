//! Random scripts on three real instances, against `apply` on books that know everything. So whatever
//! an instance caches, expects or leaves unread changes no answer.

use std::collections::BTreeMap;

use boxoffice::{
    domain::{Action, Answer, Books, Command, Event, Goods, Order, Status, apply},
    lab::cluster::Cluster,
};
use futures_util::future::join_all;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    script::{Script, outcome},
    support::*,
};

/// All but its times, with the position that the model gives it.
fn modelled(books: &Books, order: &Order) -> (Status, Goods, Option<i64>) {
    let position = books.line.values().position(|id| *id == order.id);
    (order.status, order.goods(), position.map(|ahead| ahead as i64 + 1))
}

fn answered(order: &Order) -> (Status, Goods, Option<i64>) {
    (order.status, order.goods(), order.position)
}

async fn open(cluster: &Cluster, script: &Script) -> (Show, Books) {
    let apis = cluster.apis().unwrap();
    let id = apis[0].post::<Event>("/events", script.event()).await.unwrap().id;
    (Show { id, apis }, script.books(id, clock(&connect(cluster).await).await))
}

async fn run(cluster: &Cluster, seed: u64) {
    let (mut script, mut db) = (Script::new(seed), connect(cluster).await);
    let (show, mut books) = open(cluster, &script).await;
    for number in 0..120 {
        let on = script.pick(&[0, 0, 1, 2]);
        let hold = script.an_order(&books).filter(|order| order.status == Status::Held);
        if let Some(order_id) = hold.map(|order| order.id).filter(|_| number % 3 == 0) {
            make_overdue(&mut db, show.id, order_id).await;
            assert_eq!(show.settle(on, order_id, "confirm").await.outcome(), "hold_expired");
            books.orders.get_mut(&order_id).unwrap().expires_at = Some(books.now);
            apply(&mut books, [&Command::FollowUp { order_id, action: Action::Expire }]);
        }

        let step = script.next(&books);
        let context = format!("seed {seed}, step {number}: {} {}", step.line, step.body);
        let expected = apply(&mut books, [&step.command]).answers.remove(0);
        let reply = show.send(on, &step.line, step.body, step.key.as_deref()).await;
        assert_eq!(reply.outcome(), outcome(&expected), "{context}: {reply:?}");
        match expected {
            Answer::Placed(order) | Answer::Replayed(order) | Answer::Done(order) => {
                assert_eq!(answered(&reply.order()), modelled(&books, &order), "{context}");
            }
            Answer::Refused(refusal) => {
                assert_eq!(reply.detail(), refusal.to_string(), "{context}")
            }
            _ => {}
        }
        let stored = show.api(on + 1).orders(show.id).await.unwrap();
        let stored: BTreeMap<Uuid, _> = stored.iter().map(|it| (it.id, answered(it))).collect();
        let model = books.orders.values().map(|order| (order.id, modelled(&books, order)));
        assert_eq!(stored, model.collect(), "{context}");
    }
    assert_eq!(show.counts().await, (books.event.remaining, books.event.held, books.event.sold));
    let states = books.hall.iter().flat_map(|hall| hall.states());
    let states: String = states.map(|state| char::from(state as u8)).collect();
    assert_eq!(show.seat_map().await.replace(' ', ""), states);
    show.feed_that_replays().await;
}

#[tokio::test]
async fn random_scripts_get_the_answers_of_the_rules() {
    let cluster = shared().await;
    join_all((0..6).map(|seed| run(&cluster, seed))).await;
}

/// Which of several requests comes first is open, so this checks what must hold in any order.
async fn run_in_bursts(cluster: &Cluster, seed: u64) {
    let mut script = Script::new(seed);
    let (show, mut books) = open(cluster, &script).await;
    for burst in 0..25 {
        let steps: Vec<_> = (0..9).map(|_| script.next(&books)).collect();
        let send = steps
            .iter()
            .enumerate()
            .map(|(on, it)| show.send(on, &it.line, it.body.clone(), it.key.as_deref()));
        let replies = join_all(send).await;
        assert!(replies.iter().all(|it| it.status.as_u16() < 500), "seed {seed}: {replies:?}");

        let before = books.orders.len();
        for order in show.api(0).orders(show.id).await.unwrap() {
            books.orders.insert(order.id, order);
        }
        let placed = replies.iter().filter(|reply| reply.outcome() == "placed").count();
        assert_eq!(books.orders.len(), before + placed, "seed {seed}, burst {burst}");

        // A new capacity has the whole line looked at, and must find nobody who was passed over.
        let Event { capacity, waiting, .. } = show.api(0).event(show.id).await.unwrap();
        let again: Value =
            show.change(burst, serde_json::json!({"capacity": capacity})).await.json().unwrap();
        assert_eq!(again["waiting"], waiting, "seed {seed}, burst {burst}");
        show.counts().await;
        show.seat_map().await;
    }
    show.feed_that_replays().await;
}

#[tokio::test]
async fn random_bursts_keep_the_books_the_line_and_the_feed_whole() {
    let cluster = shared().await;
    join_all((0..4).map(|seed| run_in_bursts(&cluster, seed))).await;
}
