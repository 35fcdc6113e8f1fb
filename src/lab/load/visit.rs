//! The generator. What a buyer does follows from the seed and the buyer's number, so a crowd of
//! millions needs no list.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use chrono::TimeDelta;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{
    goods::{Goods, Tickets},
    history::{FollowUp, Request, Route},
    profile::Profile,
    stored::{Shown, Status},
};

/// However high the limit is, a buyer places no more orders than this.
const MOST_ORDERS: u8 = 10;
/// How long a buyer stays on the waiting list.
const WAITS_FOR: Duration = Duration::from_secs(1);

/// One order from its placing to its end, as one browser tab sees it.
#[derive(Clone)]
pub struct Visit {
    pub event: usize,
    pub buyer: Arc<str>,
    /// As it was last shown.
    pub order: Option<Shown>,
    placing: Request,
    steps: VecDeque<Step>,
    hold: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// Any but the first is a replay.
    Place,
    AwaitOffer,
    LeaveLine,
    Extend,
    AwaitExpiry,
    Confirm {
        revive: bool,
    },
    Refund,
    Cancel {
        only_if_held: bool,
    },
}

pub enum Move {
    Send(Request),
    /// The connection serves other buyers meanwhile.
    GoAway(Duration),
}

/// All of one buyer's visits. They are dealt one after the other, so they race.
pub fn visits(profile: &Profile, number: u32) -> Vec<Visit> {
    let random = &mut SmallRng::seed_from_u64(profile.seed.rotate_left(32) ^ u64::from(number));
    // Real buyers do not arrive in alphabetical order.
    let buyer: Arc<str> = format!("{:08x}-{number}", random.random::<u32>()).into();
    let event = random.random_range(0..profile.events) as usize;
    let comes_back = random.random_bool(profile.come_back());

    let (mut visits, mut asked) = (Vec::new(), 0);
    for key in 0..MOST_ORDERS {
        let route = match (random.random_bool(profile.waitlist), random.random_bool(profile.hold)) {
            (true, _) => Route::Waitlist,
            (false, true) => Route::Holds,
            (false, false) => Route::Purchases,
        };
        let tickets = wish(profile, route, random);
        asked += tickets.total();
        let mut visit = Visit {
            event,
            buyer: buyer.clone(),
            order: None,
            placing: Request::Place { route, key, tickets },
            steps: steps(profile, route, random),
            hold: Duration::from_secs(profile.hold_seconds.into()),
        };
        if random.random_bool(profile.double_click) {
            // Two different new ends for one hold would undo each other.
            let steps = visit.steps.iter().copied().filter(|step| *step != Step::Extend).collect();
            visits.push(Visit { steps, ..visit.clone() });
            visit.steps.extend((visit.steps.len() > 1).then_some(Step::Place));
        }
        visits.push(visit);
        if !comes_back || profile.max_per_buyer.map_or(key > 0, |limit| asked > limit.into()) {
            break;
        }
    }
    visits
}

fn wish(profile: &Profile, route: Route, random: &mut SmallRng) -> Tickets {
    let quantity = random.random_range(1..=profile.max_quantity);
    match profile.goods {
        Goods::Counted => Tickets::plain(quantity),
        Goods::Seats if route != Route::Waitlist && random.random_bool(profile.pick_seats) => {
            // Most want to sit near the front.
            let starts = f64::from(profile.tickets - quantity + 1);
            let first = (random.random::<f64>().powi(2) * starts) as u32;
            Tickets { seats: (first..first + quantity).collect(), ..Tickets::plain(quantity) }
        }
        Goods::Seats => {
            Tickets { apart: random.random_bool(profile.apart), ..Tickets::plain(quantity) }
        }
        Goods::Baskets => {
            let mut some_of = |most| random.random_range(0..=most) * random.random_range(0..=1);
            let early = some_of(quantity);
            let vip = some_of(quantity - early);
            Tickets { counts: [quantity - early - vip, early, vip], ..Tickets::default() }
        }
    }
}

fn steps(profile: &Profile, route: Route, random: &mut SmallRng) -> VecDeque<Step> {
    let mut draw = |share| random.random_bool(share);
    let mut steps = VecDeque::from([Step::Place]);
    if route == Route::Waitlist {
        steps.extend([Step::AwaitOffer, Step::Place, Step::LeaveLine]);
    }
    if route != Route::Purchases {
        steps.extend(draw(profile.extend).then_some(Step::Extend));
        if draw(profile.confirm) {
            steps.push_back(Step::Confirm { revive: false });
        } else if draw(profile.pay_late) {
            steps.extend([Step::AwaitExpiry, Step::Confirm { revive: draw(profile.revive) }]);
        }
    }
    steps.extend(draw(profile.refund).then_some(Step::Refund));
    steps
        .extend(draw(profile.cancel).then(|| Step::Cancel { only_if_held: draw(profile.only_if) }));
    steps
}

impl Visit {
    /// Ends the visit, as its order was refused.
    pub fn give_up(&mut self) {
        self.steps.clear();
    }

    pub fn next_move(&mut self) -> Option<Move> {
        while let Some(step) = self.steps.pop_front() {
            let Some(order) = self.order.as_ref().filter(|_| step != Step::Place) else {
                return Some(Move::Send(self.placing.clone()));
            };
            let is_waiting = order.status == Status::Waiting;
            let follow_up = match (step, order.expires_at) {
                (Step::AwaitOffer, _) if is_waiting => return Some(Move::GoAway(WAITS_FOR)),
                (Step::AwaitExpiry, Some(_)) => return Some(Move::GoAway(self.hold)),
                (Step::LeaveLine, _) if is_waiting => FollowUp::Cancel { only_if_held: false },
                (Step::Extend, Some(end)) => FollowUp::Extend(end + TimeDelta::seconds(1)),
                (Step::Confirm { revive }, _) => FollowUp::Confirm { revive },
                (Step::Refund, _) if !is_waiting => FollowUp::Keep(order.tickets.first()),
                (Step::Cancel { only_if_held }, _) => FollowUp::Cancel { only_if_held },
                _ => continue,
            };
            return Some(Move::Send(Request::FollowUp(order.id, follow_up)));
        }
        None
    }
}
