//! The checker on histories that are written out, with times in seconds.

use std::{ops::Range, time::Duration};

use boxoffice::{
    domain::{Status, Verdict},
    lab::load::{
        Goods,
        check::{Findings, Raise, Terms, check},
        goods::Tickets,
        history::{Exchange, FollowUp, Refused, Request, Route, Told},
        stored::{Shown, Stored},
    },
};
use chrono::{DateTime, TimeDelta};
use uuid::Uuid;

const CANCEL: FollowUp = FollowUp::Cancel { only_if_held: false };

struct Story {
    terms: Terms,
    exchanges: Vec<Exchange>,
    feed: Vec<Shown>,
}

/// For one ticket. A hold lasts ten seconds.
fn order(buyer: &str, status: Status) -> Shown {
    let created_at = DateTime::UNIX_EPOCH;
    let expires_at = (status == Status::Held).then_some(created_at + TimeDelta::seconds(10));
    let id = Uuid::from_u128(buyer.as_bytes()[0].into());
    Shown { id, buyer: buyer.into(), status, tickets: Tickets::plain(1), created_at, expires_at }
}

fn refused(code: &str) -> Told {
    Told::Refused(Refused { code: code.into(), ..Refused::default() }.into())
}

impl Story {
    fn new(tickets: u32) -> Self {
        Self {
            terms: Terms { tickets, ..Terms::default() },
            exchanges: Vec::new(),
            feed: Vec::new(),
        }
    }

    fn ask(mut self, buyer: &str, during: Range<u64>, request: Request, told: Told) -> Self {
        let [sent, answered] = [during.start, during.end].map(Duration::from_secs);
        let (event, buyer, first_sent, was_in_doubt) = (0, buyer.into(), sent, false);
        self.exchanges.push(Exchange {
            event,
            buyer,
            request,
            first_sent,
            sent,
            answered,
            was_in_doubt,
            told,
        });
        self
    }

    fn stores(mut self, order: Shown) -> Self {
        self.feed.push(order);
        self
    }

    fn places(self, order: Shown, during: Range<u64>) -> Self {
        let route = match order.status {
            Status::Waiting => Route::Waitlist,
            Status::Held => Route::Holds,
            _ => Route::Purchases,
        };
        let request = Request::Place { route, key: 0, tickets: order.tickets.clone() };
        let told = Told::Order { order: order.clone(), replayed: false };
        self.ask(&order.buyer, during, request, told).stores(order)
    }

    fn buys(self, buyer: &str, during: Range<u64>) -> Self {
        self.places(order(buyer, Status::Confirmed), during)
    }

    fn cancels(self, buyer: &str, during: Range<u64>) -> Self {
        let order = order(buyer, Status::Cancelled);
        let told = Told::Order { order: order.clone(), replayed: false };
        self.ask(buyer, during, Request::FollowUp(order.id, CANCEL), told).stores(order)
    }

    fn tries(self, buyer: &str, quantity: u32, during: Range<u64>, told: Told) -> Self {
        let tickets = Tickets::plain(quantity);
        self.ask(buyer, during, Request::Place { route: Route::Purchases, key: 0, tickets }, told)
    }

    fn findings(&self) -> Findings {
        self.findings_after(|_| {})
    }

    /// The orders and counters follow from the feed, until they are spoilt.
    fn findings_after(&self, spoil: impl FnOnce(&mut Stored)) -> Findings {
        let mut stored = Stored { feed: self.feed.clone(), ..Stored::default() };
        for order in &self.feed {
            stored.orders.retain(|earlier| earlier.id != order.id);
            stored.orders.push(order.clone());
        }
        let tickets = |status| -> i64 {
            stored.orders.iter().filter(|it| it.status == status).map(|it| it.tickets.total()).sum()
        };
        let (sold, held) = (tickets(Status::Confirmed), tickets(Status::Held));
        let counters = &mut stored.counters;
        counters.capacity = self.terms.raises.last().map_or(self.terms.tickets, |it| it.tickets);
        (counters.sold, counters.held) = (sold, held);
        counters.remaining = i64::from(counters.capacity) - sold - held;
        spoil(&mut stored);

        let (mut exchanges, mut findings) = (self.exchanges.clone(), Findings::default());
        exchanges.sort_by_key(|exchange| exchange.buyer.clone());
        check(&self.terms, &exchanges, &stored, &mut findings);
        findings
    }
}

fn sound() -> Story {
    Story::new(2).buys("a", 0..1).buys("b", 0..1).tries("c", 1, 2..3, refused("sold_out"))
}

#[test]
fn a_sound_history_is_correct() {
    assert_eq!(sound().findings(), Findings { capacity: 2, sold: 2, ..Findings::default() });
    assert_eq!(sound().findings().verdict(), Verdict::Correct);
}

#[test]
fn overselling_counts_holds_and_is_not_undone_by_a_cancellation() {
    let oversold = || sound().places(order("d", Status::Held), 4..5);
    for found in [oversold().findings(), oversold().cancels("a", 6..7).findings()] {
        assert_eq!((found.verdict(), found.oversold), (Verdict::Oversold, 1));
    }
}

#[test]
fn sold_out_is_fair_only_if_the_ticket_can_have_been_out_at_the_time() {
    for (during, undersold) in [(0..1, 1), (1..3, 0), (5..6, 0), (9..11, 0), (11..12, 1)] {
        let story = Story::new(1).buys("a", 2..4).cancels("a", 8..10);
        let found = story.tries("b", 1, during.clone(), refused("sold_out")).findings();
        assert_eq!(found.undersold, undersold, "{during:?}");
    }
}

#[test]
fn the_order_of_the_feed_narrows_the_time_of_a_slow_request() {
    // `a` was sent early, but was committed after `b`, which was sent late.
    let story = Story::new(2).buys("b", 5..6).buys("a", 0..7);
    assert_eq!(story.tries("c", 2, 1..2, refused("sold_out")).findings().undersold, 1);
}

#[test]
fn a_raised_capacity_counts_from_its_answer() {
    for (during, undersold) in [(4..6, 0), (7..8, 1)] {
        let mut story = sound().tries("d", 1, during, refused("sold_out"));
        let [first_sent, answered] = [3, 5].map(Duration::from_secs);
        story.terms.raises.push(Raise { tickets: 3, first_sent, answered });
        assert_eq!(story.findings().undersold, undersold);
    }
}

#[test]
fn silence_with_tickets_left_is_undersold() {
    for (tickets, undersold) in [(0, 0), (1, 1)] {
        let found = Story::new(tickets).tries("a", 1, 0..30, Told::Nothing).findings();
        assert_eq!((found.undersold, found.unanswered), (undersold, 1));
    }
}

#[test]
fn a_hold_cannot_be_called_expired_before_its_time() {
    for (during, verdict) in [(2..3, Verdict::Inconsistent), (10..11, Verdict::Correct)] {
        let hold = order("a", Status::Held);
        let confirm = Request::FollowUp(hold.id, FollowUp::Confirm { revive: false });
        let story = Story::new(1).places(hold, 0..1).stores(order("a", Status::Expired));
        assert_eq!(
            story.ask("a", during, confirm, refused("hold_expired")).findings().verdict(),
            verdict
        );
    }
}

#[test]
fn a_key_with_an_order_gets_a_replay_of_it_as_it_is() {
    let replay = |status| Told::Order { order: order("a", status), replayed: true };
    let answers = [
        (replay(Status::Cancelled), Verdict::Correct),
        (replay(Status::Confirmed), Verdict::Inconsistent),
        (refused("sold_out"), Verdict::Undersold),
    ];
    for (told, verdict) in answers {
        let story = Story::new(1).buys("a", 0..1).cancels("a", 2..3).buys("b", 4..5);
        assert_eq!(story.tries("a", 1, 6..7, told).findings().verdict(), verdict);
    }
}

#[test]
fn an_acknowledged_write_that_is_not_stored_is_lost() {
    let spoilers: [fn(&mut Stored); 4] = [
        |stored| drop(stored.orders.remove(0)),
        |stored| stored.orders[0].tickets = Tickets::plain(2),
        |stored| stored.orders[0].status = Status::Expired,
        |stored| stored.orders[1].status = Status::Confirmed,
    ];
    for spoil in spoilers {
        let found = sound().cancels("a", 4..5).findings_after(spoil);
        assert_eq!((found.verdict(), found.lost), (Verdict::Lost, 1));
    }
}

#[test]
fn an_order_needs_a_request_that_may_have_made_it() {
    for (buyer, was_in_doubt, unexplained) in [("c", false, 1), ("c", true, 0), ("z", true, 1)] {
        let mut story = sound().cancels("a", 4..5).stores(order(buyer, Status::Confirmed));
        story.exchanges[2].was_in_doubt = was_in_doubt;
        assert_eq!(story.findings().stored_but_refused, unexplained);
    }
    let twin = Shown { id: Uuid::nil(), ..order("a", Status::Confirmed) };
    assert_eq!(Story::new(2).buys("a", 0..1).stores(twin).findings().doubled, 1);
}

#[test]
fn each_counter_that_drifts_and_each_repeat_in_the_feed_is_inconsistent() {
    let spoilers: [fn(&mut Stored); 4] = [
        |stored| stored.counters.remaining += 1,
        |stored| stored.counters.sold -= 1,
        |stored| stored.counters.held += 1,
        |stored| stored.feed.push(stored.feed[0].clone()),
    ];
    for found in spoilers.map(|spoil| sound().findings_after(spoil)) {
        assert_eq!((found.verdict(), found.drift + found.feed_errors), (Verdict::Inconsistent, 1));
    }
}

#[test]
fn a_ticket_that_comes_free_belongs_to_the_oldest_waiting_order_that_fits() {
    let freed = |first_wants| {
        let first = Shown { tickets: Tickets::plain(first_wants), ..order("b", Status::Waiting) };
        let story = Story::new(1).buys("a", 0..1).places(first, 2..3);
        story.places(order("c", Status::Waiting), 4..5).cancels("a", 6..7)
    };
    let stories = [
        (freed(1).stores(order("b", Status::Held)), 0),
        (freed(1).stores(order("c", Status::Held)), 1),
        (freed(2).stores(order("c", Status::Held)), 0),
        (freed(1).buys("d", 8..9), 1),
        (freed(1), 1),
    ];
    for (number, (story, passed_over)) in stories.into_iter().enumerate() {
        let found = story.findings();
        assert_eq!(found.passed_over, passed_over, "story {number}");
        assert_eq!(found.verdict() == Verdict::Correct, passed_over == 0, "story {number}");
    }
}

#[test]
fn seats_across_an_aisle_are_not_together() {
    // Of 18 seats, two are free before the aisle, and the two after it.
    let tickets = Tickets { seats: (0..14).collect(), ..Tickets::plain(14) };
    for (party, undersold) in [(2, 1), (3, 0)] {
        let front = Shown { tickets: tickets.clone(), ..order("a", Status::Confirmed) };
        let mut story =
            Story::new(18).places(front, 0..1).tries("b", party, 2..3, refused("not_together"));
        story.terms.goods = Goods::Seats;
        let found = story.findings();
        assert_eq!((found.undersold, found.wrong_answers), (undersold, 0));
    }
}

#[test]
fn a_type_can_be_oversold_while_the_event_has_room() {
    let tickets = Tickets { counts: [0, 0, 2], ..Tickets::default() };
    let vips = Shown { tickets, ..order("a", Status::Confirmed) };
    assert_eq!(Story::new(10).places(vips, 0..1).findings().oversold, 1);
}
