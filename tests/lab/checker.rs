//! The checker on a sound history, and on each way to spoil it.

use boxoffice::{
    domain::{Event, Goods, Kind, Order, Request, Status, Verdict, new_order},
    lab::load::check::{Buyer, Findings, Told, check},
};
use uuid::Uuid;

struct History {
    event: Event,
    added: i64,
    orders: Vec<Order>,
    buyers: Vec<Buyer>,
}

fn order(buyer: &str) -> Order {
    let request = Request::new(Uuid::nil(), Kind::Purchase, buyer.into(), Goods::counted(1), None);
    new_order(&request, &Event::default(), Default::default())
}

fn told_of(order: &Order) -> Told {
    Told::Order { id: order.id, status: order.status }
}

/// Two tickets. `a` and `b` got one each, and `c` was refused.
fn sound() -> History {
    let orders = vec![order("a"), order("b")];
    let told = [("a", told_of(&orders[0])), ("b", told_of(&orders[1])), ("c", Told::SoldOut)];
    let buyers = told.map(|(name, told)| Buyer {
        name: name.into(),
        quantity: 1,
        told: vec![told],
        was_in_doubt: false,
    });
    let event = Event {
        id: Uuid::nil(),
        name: "test".into(),
        capacity: 2,
        remaining: 0,
        sold: 2,
        held: 0,
        strategy: "batch".into(),
        max_per_buyer: None,
        hold_seconds: 600,
        version: 2,
        ..Event::default()
    };
    History { event, added: 0, orders, buyers: buyers.into() }
}

fn findings(spoil: impl FnOnce(&mut History)) -> Findings {
    let mut history = sound();
    spoil(&mut history);
    check(&history.event, history.added, &history.orders, &history.buyers)
}

/// Stores one more order, with room for it and with counters that agree.
fn store(history: &mut History, order: Order) {
    history.orders.push(order);
    history.event.capacity += 1;
    history.event.sold += 1;
}

#[test]
fn a_sound_history_is_correct() {
    let found = findings(|_| {});
    assert_eq!(found, Findings { capacity: 2, sold: 2, ..Findings::default() });
    assert_eq!(found.verdict(), Verdict::Correct);
}

#[test]
fn a_lost_update_is_oversold_though_the_counter_looks_right() {
    let found = findings(|history| {
        let extra = order("c");
        history.buyers[2].told = vec![told_of(&extra)];
        history.orders.push(extra);
    });
    assert_eq!((found.verdict(), found.oversold), (Verdict::Oversold, 1));
}

#[test]
fn held_tickets_count_toward_overselling() {
    let found =
        findings(|history| history.orders.push(Order { status: Status::Held, ..order("c") }));
    assert_eq!((found.oversold, found.held), (1, 1));
}

#[test]
fn a_refusal_or_a_silence_with_tickets_left_is_undersold() {
    for told in [Told::SoldOut, Told::Nothing] {
        let found = findings(|history| {
            (history.event.capacity, history.event.remaining) = (3, 1);
            history.buyers[2].told = vec![told];
        });
        assert_eq!((found.verdict(), found.undersold), (Verdict::Undersold, 1));
    }
}

#[test]
fn a_refusal_is_fair_if_the_tickets_were_too_few_or_came_later() {
    let one_left =
        |history: &mut History| (history.event.capacity, history.event.remaining) = (3, 1);
    let too_few = findings(|history| {
        one_left(history);
        history.buyers[2].quantity = 2;
    });
    let added_later = findings(|history| {
        one_left(history);
        history.added = 1;
    });
    let cancelled_later = findings(|history| {
        history.orders[0].status = Status::Cancelled;
        (history.event.sold, history.event.remaining) = (1, 1);
    });
    assert_eq!(
        [too_few, added_later, cancelled_later].map(|found| found.verdict()),
        [Verdict::Correct; 3]
    );
}

#[test]
fn an_acknowledged_write_that_is_not_stored_is_lost() {
    let spoilers: [fn(&mut History); 5] = [
        |history| drop(history.orders.pop()),
        |history| history.orders[0].id = Uuid::nil(),
        |history| history.buyers[0].quantity = 2,
        |history| history.orders[0].status = Status::Expired,
        |history| {
            history.buyers[0]
                .told
                .push(Told::Order { id: history.orders[0].id, status: Status::Cancelled })
        },
    ];
    for found in spoilers.map(findings) {
        assert_eq!((found.verdict(), found.lost), (Verdict::Lost, 1));
    }
}

#[test]
fn an_order_for_a_refused_buyer_or_a_stranger_is_inconsistent() {
    for buyer in ["c", "stranger"] {
        let found = findings(|history| store(history, order(buyer)));
        assert_eq!((found.verdict(), found.stored_but_refused), (Verdict::Inconsistent, 1));
    }
}

#[test]
fn a_request_in_doubt_may_have_been_stored() {
    let found = findings(|history| {
        store(history, order("c"));
        (history.buyers[2].told, history.buyers[2].was_in_doubt) = (vec![Told::Nothing], true);
    });
    assert_eq!(found.verdict(), Verdict::Correct);
}

#[test]
fn a_refused_buyer_has_an_order_only_if_tickets_came_back() {
    for (added, verdict) in [(0, Verdict::Inconsistent), (1, Verdict::Correct)] {
        let double_click = findings(|history| {
            history.added = added;
            history.buyers[0].told.push(Told::SoldOut);
        });
        let sent_again = findings(|history| {
            store(history, order("c"));
            (history.added, history.buyers[2].was_in_doubt) = (added, true);
        });
        assert_eq!([double_click, sent_again].map(|found| found.verdict()), [verdict; 2]);
    }
}

#[test]
fn two_orders_for_one_key_are_doubled() {
    let found = findings(|history| store(history, order("a")));
    assert_eq!((found.verdict(), found.doubled), (Verdict::Inconsistent, 1));
}

#[test]
fn each_counter_that_drifts_is_inconsistent() {
    let spoilers: [fn(&mut History); 3] = [
        |history| history.event.remaining += 1,
        |history| history.event.sold -= 1,
        |history| history.event.held += 1,
    ];
    for found in spoilers.map(findings) {
        assert_eq!((found.verdict(), found.drift), (Verdict::Inconsistent, 1));
    }
}
