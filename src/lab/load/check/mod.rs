//! The checker. It is pure, and shares no logic with the service that it judges.
//!
//! The feed gives every state that the event went through, and `timing` says which of them can have
//! held while a request was out. The checker replays the feed. No state may break a limit, and each
//! answer must be the true one in some state of its window.

mod answers;
mod findings;
mod stock;
mod terms;
mod timing;

use std::collections::{HashMap, HashSet};

pub use findings::Findings;
pub use terms::{Raise, Terms};

use self::{
    stock::{Stock, has_tickets},
    timing::Timing,
};
use super::{
    history::{Exchange, Told},
    stored::{Shown, Status, Stored},
};

/// An answer that has not been true yet, and the last state in which it may be.
struct Claim<'a> {
    exchange: &'a Exchange,
    /// All exchanges of the same buyer.
    own: &'a [Exchange],
    first_state: usize,
    last_state: usize,
}

/// Adds one event to the findings. Each buyer's exchanges must be side by side.
pub fn check(terms: &Terms, exchanges: &[Exchange], stored: &Stored, findings: &mut Findings) {
    let terms = &terms.ending_with(stored.counters.capacity);
    let timing = &Timing::new(&stored.feed, exchanges, findings);
    let claims = exchanges.chunk_by(|a, b| a.buyer == b.buyer).flat_map(|own| {
        own.iter().map(move |exchange| {
            let from =
                if exchange.told == Told::Nothing { exchange.first_sent } else { exchange.sent };
            let (first_state, last_state) = timing.window(from, exchange.answered).into_inner();
            // An order is not shown before it looks so, which spares trying those states.
            let shown = exchange.order().and_then(|order| timing.first_showing(order));
            let first_state = shown.map_or(0, |change| change + 1).max(first_state).min(last_state);
            Claim { exchange, own, first_state, last_state }
        })
    });
    let mut claims: Vec<Claim> = claims.collect();
    claims.sort_unstable_by_key(|claim| claim.first_state);

    let (mut stock, mut excess) = (Stock::new(terms.goods), 0);
    let (mut claims, mut open, mut untrue) =
        (claims.into_iter().peekable(), Vec::new(), Vec::new());
    for state in 0..=stored.feed.len() {
        open.extend(std::iter::from_fn(|| claims.next_if(|claim| claim.first_state == state)));
        open.retain(|claim| !answers::is_true(claim.exchange, claim.own, &stock, terms));
        untrue.extend(open.extract_if(.., |claim| claim.last_state == state));
        if let Some(order) = stored.feed.get(state) {
            replay(
                &mut stock,
                state,
                order,
                terms.least_capacity(timing.earliest[state]),
                terms,
                findings,
            );
            excess = excess.max(stock.excess(terms.most_capacity(timing.latest[state])));
        }
    }
    findings.passed_over += i64::from(stock.owes_an_offer(None, stored.counters.capacity));
    findings.restocked += i64::from(stored.counters.capacity - terms.tickets);

    let lost = find_lost(exchanges, stored, timing);
    findings.lost += lost.len() as i64;
    untrue.retain(|claim| !claim.exchange.order().is_some_and(|order| lost.contains(&order.id)));
    count_untrue(&untrue, findings);
    let has_given_up = |own: &&[Exchange]| own.iter().any(|it| it.told == Told::Nothing);
    let buyers = exchanges.chunk_by(|a, b| a.buyer == b.buyer);
    findings.unanswered += buyers.filter(has_given_up).count() as i64;
    check_books(stored, &stock, excess, findings);
}

/// Applies one change, and counts what it should not have done with at least this `capacity`.
fn replay<'a>(
    stock: &mut Stock<'a>,
    index: usize,
    order: &'a Shown,
    capacity: u32,
    terms: &Terms,
    findings: &mut Findings,
) {
    let (before, taken, owned) = (stock.order(order.id), stock.taken(), stock.owned(&order.buyer));
    let is_unfair = match order.status {
        Status::Waiting => before.is_none() && stock.fits(&order.tickets, capacity),
        _ => {
            has_tickets(order)
                && !before.is_some_and(has_tickets)
                && stock.owes_an_offer(before, capacity)
        }
    };
    let offered = before.filter(|it| it.status == Status::Waiting && has_tickets(order));
    let is_wrong_offer =
        offered.is_some_and(|it| !answers::fulfils(&order.tickets, &it.tickets, terms.goods));
    let clashes = stock.apply(index, order);
    let limit = terms.max_per_buyer.map_or(i64::MAX, i64::from);
    let is_over_limit = stock.owned(&order.buyer) > limit.max(owned);
    findings.passed_over += i64::from(is_unfair);
    findings.wrong_answers += i64::from(is_wrong_offer);
    findings.seats_sold_twice += clashes;
    findings.over_limit += i64::from(is_over_limit);
    findings.restocked += (taken - stock.taken()).max(0);
    if is_unfair || is_wrong_offer || is_over_limit || clashes > 0 {
        findings.give_example(|| format!("change {} of the feed, after which {order}", index + 1));
    }
}

/// An order may have moved on since a buyer was shown it, but never back.
fn find_lost(exchanges: &[Exchange], stored: &Stored, timing: &Timing) -> HashSet<uuid::Uuid> {
    let orders: HashMap<_, _> = stored.orders.iter().map(|order| (order.id, order)).collect();
    let is_kept = |told: &Shown| {
        orders.get(&told.id).is_some_and(|now| {
            let changes = timing.first_showing(told).zip(timing.first_showing(now));
            *now == told || changes.is_some_and(|(told, now)| told < now)
        })
    };
    exchanges.iter().filter_map(Exchange::order).filter(|it| !is_kept(it)).map(|it| it.id).collect()
}

fn count_untrue(untrue: &[Claim], findings: &mut Findings) {
    let mut turned_away = HashSet::new();
    for Claim { exchange, .. } in untrue {
        let is_for_want_of_tickets = match &exchange.told {
            Told::Refused(it) => matches!(&*it.code, "sold_out" | "seat_taken" | "not_together"),
            told => *told == Told::Nothing,
        };
        match is_for_want_of_tickets {
            true => drop(turned_away.insert(&exchange.buyer)),
            false => findings.wrong_answers += 1,
        }
        findings.give_example(|| exchange.to_string());
    }
    findings.undersold += turned_away.len() as i64;
}

/// The stored orders against the end of the feed, the counters and the capacity.
fn check_books(stored: &Stored, replayed: &Stock, excess: i64, findings: &mut Findings) {
    let Stored { counters, orders, .. } = stored;
    let in_feed = orders.iter().filter(|order| replayed.order(order.id).is_some()).count();
    let agreeing = orders.iter().filter(|order| replayed.order(order.id) == Some(order)).count();
    findings.feed_errors +=
        (orders.len() - agreeing + replayed.order_count().abs_diff(in_feed)) as i64;

    let by_type = |status| {
        let counts = orders.iter().filter(|it| it.status == status).map(|it| it.tickets.counts);
        counts
            .fold([0; 3], |sums, counts| [0, 1, 2].map(|kind| sums[kind] + i64::from(counts[kind])))
    };
    let (sold, held) = (by_type(Status::Confirmed), by_type(Status::Held));
    for (kind, (sold, held)) in counters.types.iter().zip(sold.into_iter().zip(held)) {
        findings.drift += (kind.sold - sold).abs() + (kind.held - held).abs();
    }
    let (sold, held): (i64, i64) = (sold.iter().sum(), held.iter().sum());
    let left = i64::from(counters.capacity) - sold - held;
    findings.drift += (counters.remaining - left).abs()
        + (counters.sold - sold).abs()
        + (counters.held - held).abs();
    findings.oversold += excess.max(-left);
    findings.capacity += i64::from(counters.capacity);
    findings.sold += sold;
    findings.held += held;
}
