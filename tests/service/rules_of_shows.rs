//! `apply` on random scripts, against a model that knows only the orders and searches by brute force.

use std::collections::{BTreeSet, HashMap, HashSet};

use boxoffice::domain::{
    Action, Answer, Books, ChangeKind, Command, Goods, Hall, Item, Kind, Order, Request, SeatState,
    Status, Types, Window, Write, apply,
};
use chrono::{DateTime, TimeDelta, Utc};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;
use uuid::Uuid;

use crate::script::{Script, outcome};

/// Of the books it goes by the orders, the settings and the time, and by no counter.
struct Model<'a>(&'a Books);

impl Model<'_> {
    fn tickets(&self, counted: impl Fn(&Order) -> bool, of: Option<&str>) -> i64 {
        self.0.orders.values().filter(|it| counted(it)).map(|it| quantity(&it.goods(), of)).sum()
    }

    /// The names of the seats, in rows that no aisle parts.
    fn rows(&self) -> Vec<Vec<String>> {
        let blocks = self.0.hall.iter().flat_map(|hall| hall.seating.blocks());
        let rows = blocks.map(|it| {
            (it.first..).take(it.seats.len()).map(|n| format!("{}-{n}", it.name)).collect()
        });
        rows.collect()
    }

    fn owners(&self) -> Vec<(&str, Status)> {
        let live = self.0.orders.values().filter(|order| order.status.has_tickets());
        live.flat_map(|order| order.seats().map(|seat| (&**seat, order.status))).collect()
    }

    fn windows(&self, goods: &Goods) -> Vec<Window> {
        let types = self.0.event.types.iter().filter(|kind| quantity(goods, Some(&kind.name)) > 0);
        types.map(|kind| kind.window).chain([self.0.event.window]).collect()
    }

    fn fits(&self, goods: &Goods) -> bool {
        let event = &self.0.event;
        let types = event.types.iter().map(|kind| (Some(&*kind.name), kind.capacity.unwrap()));
        let mut stocks = types.chain([(None, event.capacity)]);
        let mut taken: HashSet<&str> = self.owners().into_iter().map(|(seat, _)| seat).collect();
        let together =
            |it: &&Item| &*it.ticket_type == "stalls" && it.seats.is_empty() && !it.apart;
        let parties: Vec<_> =
            goods.items.iter().filter(together).map(|it| it.quantity as usize).collect();
        stocks.all(|(of, capacity)| {
            self.tickets(|it| it.status.has_tickets(), of) + quantity(goods, of) <= capacity
        }) && goods.items.iter().flat_map(|item| &item.seats).all(|seat| taken.insert(seat))
            && can_seat(&self.rows(), &taken, &parties)
    }

    /// The oldest waiting order that could be offered its tickets.
    fn next_in_line(&self) -> Option<Uuid> {
        let is_open =
            |goods: &Goods| self.windows(goods).iter().all(|it| !it.has_closed(self.0.now));
        let waiting = self.0.orders.values().filter(|order| order.status == Status::Waiting);
        let fitting = waiting.filter(|order| is_open(&order.goods()) && self.fits(&order.goods()));
        fitting.min_by_key(|order| order.place).map(|order| order.id)
    }

    fn check_at_rest(&self) {
        let event = &self.0.event;
        let count = |of| {
            [Status::Confirmed, Status::Held]
                .map(|status| self.tickets(|it| it.status == status, of))
        };
        assert_eq!([event.sold, event.held], count(None));
        assert!(
            event.remaining >= 0 && event.remaining + event.sold + event.held == event.capacity
        );
        for kind in &event.types {
            assert_eq!([kind.sold, kind.held], count(Some(&kind.name)));
            assert!(kind.sold + kind.held <= kind.capacity.unwrap());
        }
        let waiting = self.0.orders.values().filter(|order| order.status == Status::Waiting);
        assert_eq!((event.waiting, self.next_in_line()), (waiting.count() as i64, None));

        let owners: HashMap<_, _> = self.owners().into_iter().collect();
        assert_eq!(owners.len() as i64, self.tickets(|it| it.status.has_tickets(), Some("stalls")));
        let state = |seat: &String| match owners.get(&**seat) {
            Some(Status::Held) => SeatState::Held,
            Some(_) => SeatState::Sold,
            None => SeatState::Free,
        };
        let states: Vec<_> = self.rows().concat().iter().map(state).collect();
        assert_eq!(states.iter().filter(|it| **it != SeatState::Free).count(), owners.len());
        assert_eq!(states, self.0.hall.as_ref().map_or(Vec::new(), Hall::states));
    }

    /// For a request that is new and well formed.
    fn check_answer(&self, command: &Command, answer: &Answer) {
        let Command::Place(request) = command else { return };
        if self.0.orders.contains_key(&request.order_id) || outcome(answer) == "invalid_request" {
            return;
        }
        let (goods, books) = (&request.goods, self.0);
        let has =
            self.tickets(|it| it.buyer == request.buyer && it.status.counts_toward_limit(), None);
        let expected: &[&str] = match books.event.max_per_buyer {
            _ if !self.windows(goods).iter().all(|it| it.is_open(books.now)) => &["not_on_sale"],
            Some(limit) if has + goods.quantity > limit => &["buyer_limit"],
            _ if self.fits(goods) || request.kind == Kind::Waitlist => &["placed"],
            _ => &["sold_out", "seat_taken", "not_together"],
        };
        assert!(expected.contains(&outcome(answer)), "{request:?} got {answer:?}");
        if let Answer::Placed(order) = answer {
            assert_eq!(order.status.has_tickets(), self.fits(goods));
            let rows = self.rows();
            for (asked, got) in
                goods.items.iter().zip(&order.items).filter(|(_, got)| !got.seats.is_empty())
            {
                let seats: Vec<_> = got.seats.iter().map(ToString::to_string).collect();
                let together =
                    rows.iter().any(|row| row.windows(seats.len()).any(|it| it == seats));
                assert!(
                    asked.seats == got.seats || asked.seats.is_empty() && (together || asked.apart)
                );
            }
        }
    }
}

fn quantity(goods: &Goods, of: Option<&str>) -> i64 {
    let items = goods.items.iter().filter(|item| Some(&*item.ticket_type) == of);
    if of.is_some() { items.map(|item| item.quantity).sum() } else { goods.quantity }
}

fn can_seat(rows: &[Vec<String>], taken: &HashSet<&str>, parties: &[usize]) -> bool {
    let Some((party, others)) = parties.split_first() else { return true };
    rows.iter().flat_map(|row| row.windows(*party)).any(|seats| {
        let mut taken: HashSet<&str> = taken.clone();
        seats.iter().all(|seat| taken.insert(seat)) && can_seat(rows, &taken, others)
    })
}

/// Applies one batch, and checks each offer in it and the books after it.
fn checked(books: &mut Books, batch: &[&Command]) -> Vec<Answer> {
    let mut before = books.clone();
    let applied = apply(books, batch.iter().copied());
    for write in applied.writes {
        match write {
            Write::Order(change) => {
                assert_eq!(change.before.as_deref(), before.orders.get(&change.order.id));
                if change.kind() == ChangeKind::Offered {
                    let model = Model(&before);
                    assert_eq!(model.next_in_line(), Some(change.order.id));
                }
                before.orders.insert(change.order.id, change.order);
            }
            Write::Settings(event, types) => {
                let hall = types.map(|types| Hall::new(types.seating, std::iter::empty()));
                (before.event, before.hall) = (*event, hall.or(before.hall.take()));
            }
            Write::Deletion => unreachable!(),
        }
    }
    assert_eq!(before.orders, books.orders, "the writes are all that happened");
    Model(books).check_at_rest();
    applied.answers
}

#[test]
fn random_scripts_agree_with_the_model_one_by_one_and_in_batches() {
    let start = DateTime::<Utc>::UNIX_EPOCH + TimeDelta::days(20_000);
    let mut outcomes = BTreeSet::new();
    for seed in 0..48 {
        println!("seed {seed}");
        let mut script = Script::new(seed);
        let (mut books, mut history) = (script.books(Uuid::nil(), start), Vec::new());
        for _ in 0..100 {
            books.now += TimeDelta::seconds(script.pick(&[0, 0, 0, 0, 0, 0, 0, 250]));
            let command = match (script.pick(&[0, 1, 2, 3, 4, 5, 6, 7]), script.an_order(&books)) {
                (0, Some(order)) => {
                    Command::FollowUp { order_id: order.id, action: Action::Expire }
                }
                _ => script.next(&books).command,
            };
            let before = books.clone();
            let answer = checked(&mut books, &[&command]).remove(0);
            Model(&before).check_answer(&command, &answer);
            if let Answer::Done(_) | Answer::Placed(_) = answer {
                assert!(
                    apply(&mut books, [&command]).writes.is_empty(),
                    "{command:?} is safe to repeat"
                );
            }
            outcomes.insert(outcome(&answer));
            history.push((books.now, command, answer));
        }

        let mut books = script.books(Uuid::nil(), start);
        for batch in history.chunk_by(|a, b| a.0 == b.0) {
            books.now = batch[0].0;
            let answers = checked(&mut books, &batch.iter().map(|it| &it.1).collect::<Vec<_>>());
            // Tickets that come free together may fill an older, larger order instead.
            assert!(script.has_waiting_list || answers.iter().eq(batch.iter().map(|it| &it.2)));
        }
    }
    let every_outcome = "buyer_limit capacity_too_low hold_expired idempotency_mismatch invalid_request \
        not_on_sale not_together ok order_cancelled order_confirmed order_waiting placed replayed \
        seat_taken sold_out";
    assert_eq!(Vec::from_iter(outcomes).join(" "), every_outcome);
}

#[test]
fn a_hall_finds_the_seats_that_a_scan_of_every_seat_finds() {
    for seed in 0..30 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut rows = |names: &str| -> Vec<_> {
            names
                .chars()
                .map(|name| json!({"name": name, "seats": random.random_range(1..10)}))
                .collect()
        };
        let types = json!([{"name": "a", "rows": rows("ABC")}, {"name": "b"}, {"name": "c", "rows": rows("DE")}]);
        let seating = serde_json::from_value::<Types>(types).unwrap().seating;
        let mut hall = Hall::new(seating.clone(), std::iter::empty());
        let mut states = vec![SeatState::Free; seating.size() as usize];
        for _ in 0..100 {
            let seat = random.random_range(0..seating.size());
            let state = [
                SeatState::Free,
                SeatState::Free,
                SeatState::Free,
                SeatState::Held,
                SeatState::Sold,
            ][random.random_range(0..5_usize)];
            hall.set(seat, state);
            states[seat as usize] = state;
            assert_eq!(
                (hall.states(), seating.find(&seating.name(seat))),
                (states.clone(), Some(seat))
            );

            let (name, party) =
                (["a", "b", "c"][random.random_range(0..3_usize)], random.random_range(1..5_usize));
            let is_free = |seat: &u32| states[*seat as usize] == SeatState::Free;
            let blocks = seating.blocks().iter().filter(|block| &**seating.type_of(block) == name);
            let rows: Vec<Vec<u32>> = blocks.map(|block| block.seats.clone().collect()).collect();
            let gaps = rows.iter().flat_map(|row| row.split(|seat| !is_free(seat)));
            let gaps = gaps.filter(|gap| gap.len() >= party);
            let best = gaps.min_by_key(|gap| (party > 1 && gap.len() == party + 1, gap[0]));
            let rebuilt = Hall::new(seating.clone(), (0..).zip(states.iter().copied()));
            for hall in [&hall, &rebuilt] {
                let found = hall.side_by_side(name, party as u32).into_iter().next();
                assert_eq!(found.map(Vec::from_iter), best.map(|gap| gap[..party].to_vec()));
                assert!(hall.free_seats(name).eq(rows.concat().into_iter().filter(is_free)));
            }
        }
    }
}

#[test]
fn a_hold_that_runs_out_as_it_is_revived_is_not_refused_its_own_seat() {
    let mut books = Script::new(0).books(Uuid::nil(), DateTime::UNIX_EPOCH);
    let items = json!([{"type": "stalls", "quantity": 1}]);
    let goods = Goods::basket(serde_json::from_value(items).unwrap());
    let hold = Request::new(Uuid::nil(), Kind::Hold, "ana".into(), goods, None);
    let action = Action::Confirm { revive: true };
    let revive = Command::FollowUp { order_id: hold.order_id, action };
    checked(&mut books, &[&Command::Place(hold.into())]);
    books.now += TimeDelta::days(1);
    assert_eq!((outcome(&checked(&mut books, &[&revive])[0]), books.event.sold), ("ok", 1));
}
