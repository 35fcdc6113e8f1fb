//! Properties of `apply`.

use boxoffice::domain::{
    Action, Answer, Books, Command, Event, Goods, Kind, Order, Refusal, Request, Status, apply,
    buyers_ids, order_id,
};
use chrono::{DateTime, TimeDelta};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use uuid::Uuid;

const HOLD_SECONDS: i64 = 10;

fn books(remaining: i64, max_per_buyer: Option<i64>) -> Books {
    let event = Event {
        capacity: remaining,
        remaining,
        max_per_buyer,
        hold_seconds: HOLD_SECONDS,
        strategy: "batch".into(),
        ..Event::default()
    };
    Books::new(event, DateTime::UNIX_EPOCH, None)
}

fn request() -> impl Strategy<Value = Request> {
    let kind = select(vec![Kind::Purchase, Kind::Hold]);
    (kind, select(vec!["a", "b", "c"]), 1..4i64, option::of(select(vec!["x", "y", "z"]))).prop_map(
        |(kind, buyer, quantity, key)| {
            Request::new(
                Uuid::nil(),
                kind,
                buyer.into(),
                Goods::counted(quantity),
                key.map(Into::into),
            )
        },
    )
}

fn sell(books: &mut Books, requests: &[Request]) -> Vec<Answer> {
    let commands: Vec<_> = requests.iter().cloned().map(|it| Command::Place(it.into())).collect();
    apply(books, &commands).answers
}

fn settle(books: &mut Books, order_id: Uuid, action: &Action) -> (Answer, Order) {
    let answer =
        apply(books, [&Command::FollowUp { order_id, action: action.clone() }]).answers.remove(0);
    (answer, books.orders[&order_id].clone())
}

/// Stored orders are found by these ids, so a change here would make old keys sell again.
#[test]
fn order_ids_are_stable_and_keep_a_buyer_together() {
    let id = order_id(Uuid::nil(), "Zoë", Some("key-1"));
    assert_eq!(id.to_string(), "8b0e662d-354a-892a-8971-5673319c34ea");
    for key in [None, Some("key-2")] {
        let other = order_id(Uuid::nil(), "Zoë", key);
        assert!(other != id && buyers_ids(id).contains(&other));
    }
    assert!(!buyers_ids(id).contains(&order_id(Uuid::nil(), "Zoe", Some("key-1"))));
}

#[test]
fn an_order_is_never_shown_to_another_request_whose_id_collides() {
    let request = |buyer: &str, key: &str| Request {
        event_id: Uuid::nil(),
        order_id: Uuid::max(),
        kind: Kind::Purchase,
        buyer: buyer.into(),
        goods: Goods::counted(1),
        idempotency_key: Some(key.into()),
        strategy: None,
    };
    let answers =
        sell(&mut books(5, None), &[request("a", "x"), request("b", "x"), request("a", "y")]);
    assert_eq!(answers[1..], vec![Answer::Refused(Refusal::KeyMismatch); 2]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_batch_decides_as_the_same_requests_one_by_one(
        stock in 0..20i64, limit in option::of(1..6i64), requests in vec(request(), 0..30), size in 2..30usize,
    ) {
        let in_batches_of = |size| {
            let mut books = books(stock, limit);
            let answers: Vec<_> = requests.chunks(size).flat_map(|batch| sell(&mut books, batch)).collect();
            (answers, books.event.remaining)
        };
        prop_assert_eq!(in_batches_of(size), in_batches_of(1));
    }

    #[test]
    fn no_batch_passes_the_stock_or_a_limit_or_refuses_what_fits(
        stock in 0..20i64, limit in option::of(1..6i64), requests in vec(request(), 0..30),
    ) {
        let mut books = books(stock, limit);
        let answers = sell(&mut books, &requests);
        let left = books.event.remaining;
        prop_assert!(left >= 0);
        prop_assert_eq!(left + books.orders.values().map(|order| order.quantity).sum::<i64>(), stock);
        for (request, answer) in requests.iter().zip(answers) {
            let own = books.orders.values().filter(|order| order.buyer == request.buyer);
            let room = limit.unwrap_or(i64::MAX) - own.map(|order| order.quantity).sum::<i64>();
            match answer {
                Answer::Refused(Refusal::SoldOut { .. }) => prop_assert!(request.goods.quantity > left),
                Answer::Refused(Refusal::BuyerLimit { .. }) => prop_assert!(request.goods.quantity > room),
                _ => prop_assert!(room >= 0),
            }
        }
    }

    #[test]
    fn keyed_requests_sent_again_sell_nothing(
        stock in 0..20i64, limit in option::of(1..6i64), mut requests in vec(request(), 0..30),
    ) {
        requests.retain(|request| request.idempotency_key.is_some());
        let mut books = books(stock, limit);
        let first = sell(&mut books, &requests);
        for (first, again) in first.into_iter().zip(sell(&mut books, &requests)) {
            match first {
                Answer::Placed(order) | Answer::Replayed(order) => prop_assert_eq!(again, Answer::Replayed(order)),
                _ => prop_assert!(matches!(again, Answer::Refused(_))),
            }
        }
    }

    #[test]
    fn settling_is_idempotent_and_never_takes_tickets_back(
        request in request(), steps in vec((any::<bool>(), 0..12i64), 1..6),
    ) {
        let (mut books, id, mut elapsed) = (books(5, None), request.order_id, 0);
        sell(&mut books, &[request]);
        for (confirms, pause) in steps {
            elapsed += pause;
            books.now = DateTime::UNIX_EPOCH + TimeDelta::seconds(elapsed);
            let action = if confirms { Action::Confirm { revive: false } } else { Action::Cancel { only_if_held: false } };
            let was = books.orders[&id].status;
            let (answer, order) = settle(&mut books, id, &action);
            let lapsed = was == Status::Expired || (was == Status::Held && elapsed >= HOLD_SECONDS);
            prop_assert_eq!(order.status == Status::Expired, lapsed);
            let keeps_tickets = confirms && was.has_tickets() && !lapsed;
            prop_assert_eq!(order.status.has_tickets(), keeps_tickets);
            prop_assert_eq!(matches!(answer, Answer::Done(_)), keeps_tickets || !confirms);

            books.now += TimeDelta::days(1);
            prop_assert_eq!(settle(&mut books, id, &action), (answer, order));
        }
    }
}
