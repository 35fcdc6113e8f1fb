//! Random operations on the real service, each compared with a small model of the rules.

use boxoffice::{
    domain::Status::{self, Cancelled, Confirmed, Expired, Held},
    lab::cluster::Cluster,
};
use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::json;
use uuid::Uuid;

use crate::support::*;

#[derive(Clone, Copy, Debug)]
struct Ask {
    route: &'static str,
    buyer: &'static str,
    quantity: i64,
    key: Option<&'static str>,
}

struct Model {
    capacity: i64,
    limit: Option<i64>,
    orders: Vec<(Uuid, Ask, Status)>,
}

impl Model {
    fn tickets(&self, counted: impl Fn(&Ask, Status) -> bool) -> i64 {
        let orders = self.orders.iter().filter(|(_, ask, status)| counted(ask, *status));
        orders.map(|(_, ask, _)| ask.quantity).sum()
    }

    fn counts(&self) -> (i64, i64, i64) {
        let [held, sold] =
            [Held, Confirmed].map(|wanted| self.tickets(|_, status| status == wanted));
        (self.capacity - held - sold, held, sold)
    }

    /// The outcome, and for a replay the order.
    fn answer(&self, ask: Ask) -> (&'static str, Option<(Uuid, Status)>) {
        let same_key =
            |old: &Ask| ask.key.is_some() && (old.buyer, old.key) == (ask.buyer, ask.key);
        let has = self
            .tickets(|old, status| old.buyer == ask.buyer && matches!(status, Held | Confirmed));
        match self.orders.iter().find(|(_, old, _)| same_key(old)) {
            Some((id, old, status)) if (old.route, old.quantity) == (ask.route, ask.quantity) => {
                ("replayed", Some((*id, *status)))
            }
            Some(_) => ("idempotency_mismatch", None),
            None if self.limit.is_some_and(|limit| has + ask.quantity > limit) => {
                ("buyer_limit", None)
            }
            None if ask.quantity > self.counts().0 => ("sold_out", None),
            None => ("placed", None),
        }
    }
}

struct Run {
    show: Show,
    model: Model,
    random: SmallRng,
    on: usize,
}

/// Each operation returns what the service answered, and what the model expected.
impl Run {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    async fn order(&mut self) -> (String, &'static str) {
        let ask = Ask {
            route: self.pick(&["purchases", "holds"]),
            buyer: self.pick(&["ana", "ben", "cy"]),
            quantity: self.pick(&[1, 1, 3]),
            key: self.pick(&[None, None, Some("a"), Some("b")]),
        };
        let (expected, replayed) = self.model.answer(ask);
        let reply = self.show.order(self.on, ask.route, ask.buyer, ask.quantity, ask.key).await;
        if reply.outcome() == "placed" {
            let status = if ask.route == "holds" { Held } else { Confirmed };
            self.model.orders.push((reply.order().id, ask, status));
        } else if reply.outcome() == "replayed" {
            assert_eq!(Some((reply.order().id, reply.order().status)), replayed);
        }
        (reply.outcome(), expected)
    }

    async fn settle(&mut self, order: usize) -> (String, &'static str) {
        let action = self.pick(&["confirm", "cancel"]);
        let (id, _, status) = &mut self.model.orders[order];
        let expected;
        (expected, *status) = match (action, *status) {
            ("confirm", Expired) => ("hold_expired", Expired),
            ("confirm", Cancelled) => ("order_cancelled", Cancelled),
            ("confirm", _) => ("ok", Confirmed),
            (_, Expired) => ("ok", Expired),
            _ => ("ok", Cancelled),
        };
        (self.show.settle(self.on, *id, action).await.outcome(), expected)
    }

    async fn change(&mut self) -> (String, &'static str) {
        let (capacity, limit) =
            (self.random.random_range(0..14), self.pick(&[None, Some(2), Some(5)]));
        let change = json!({"capacity": capacity, "max_per_buyer": limit, "strategy": self.pick(&safe()).name});
        let (_, held, sold) = self.model.counts();
        let fits = capacity >= held + sold;
        if fits {
            (self.model.capacity, self.model.limit) = (capacity, limit);
        }
        (
            self.show.change(self.on, change).await.outcome(),
            if fits { "ok" } else { "capacity_too_low" },
        )
    }
}

async fn outcomes_of_a_run(cluster: &Cluster, seed: u64) -> Vec<&'static str> {
    let mut run = Run {
        show: Show::new(cluster, "batch", 8).await,
        model: Model { capacity: 8, limit: None, orders: Vec::new() },
        random: SmallRng::seed_from_u64(seed),
        on: 0,
    };
    let (mut db, mut outcomes) = (connect(cluster).await, Vec::new());
    for step in 0..120 {
        run.on = run.random.random_range(0..3);
        let recent = run.model.orders.len().checked_sub(run.random.random_range(1..=4));
        let (answered, expected) = match (run.random.random_range(0..20), recent) {
            (0..=2, _) => run.change().await,
            (3..=8, Some(order)) => run.settle(order).await,
            (9..=10, Some(order)) if run.model.orders[order].2 == Held => {
                make_overdue(&mut db, run.show.id, run.model.orders[order].0).await;
                run.model.orders[order].2 = Expired;
                if run.random.random_bool(0.5) {
                    run.show.until_counts(run.model.counts()).await; // the job finds it first
                }
                run.settle(order).await
            }
            _ => run.order().await,
        };
        let counts = run.show.counts().await;
        assert_eq!(
            (&*answered, counts),
            (expected, run.model.counts()),
            "seed {seed}, step {step}"
        );
        outcomes.push(expected);
    }
    let stored = run.show.api(0).orders(run.show.id).await.unwrap();
    assert_eq!(stored.len(), run.model.orders.len());
    for (id, _, status) in run.model.orders {
        assert!(stored.iter().any(|order| (order.id, order.status) == (id, status)), "seed {seed}");
    }
    run.show.feed_that_replays().await;
    outcomes
}

#[tokio::test]
async fn random_operations_agree_with_the_model() {
    let cluster = shared().await;
    let mut outcomes =
        join_all((0..8).map(|seed| outcomes_of_a_run(&cluster, seed))).await.concat();
    outcomes.sort_unstable();
    outcomes.dedup();
    let every_outcome = "buyer_limit capacity_too_low hold_expired idempotency_mismatch ok \
                         order_cancelled placed replayed sold_out";
    assert_eq!(outcomes.join(" "), every_outcome);
}
