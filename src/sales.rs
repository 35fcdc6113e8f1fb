//! The way in for every write to an order: admission, the deadline, the choice of strategy, and
//! the count of outcomes.

use std::{sync::Arc, time::Duration};

use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use uuid::Uuid;

use crate::{
    domain::{Action, Answer, Order, Refusal, Request},
    fault::Fault,
    lanes::Lanes,
    per_event::{Hints, PerEvent},
    settlements::{Settlement, Settlements},
    strategy::{self, DEFAULT, Outcome, Sale, Shop, Strategy},
};

/// How many of one event's buyers an instance lets into an unbatched strategy at a time. The rest
/// queue in memory, where they cost nothing and leave the connections to other events.
const CONTENDERS_PER_EVENT: usize = 2;

pub struct Limits {
    pub deadline: Duration,
    pub max_waiting: usize,
}

pub struct Sales {
    pub shop: Arc<Shop>,
    pub lab: bool,
    limits: Limits,
    /// The events that lately turned out not to use the default strategy.
    strategies: Hints<&'static Strategy>,
    turnstiles: PerEvent<Semaphore>,
    settlements: Arc<Lanes<Settlements>>,
}

impl Sales {
    pub fn new(shop: Arc<Shop>, lab: bool, limits: Limits) -> Self {
        let settlements = Lanes::new(Settlements, shop.backends.store.clone());
        let turnstiles = PerEvent::new(|| Semaphore::new(CONTENDERS_PER_EVENT));
        Self { shop, lab, limits, strategies: Hints::default(), turnstiles, settlements }
    }

    /// Says why, if this instance cannot run the strategy.
    pub fn check_available(&self, strategy: &Strategy) -> Result<(), Fault> {
        let Strategy { name, needs, .. } = strategy;
        let problem = if !strategy.is_safe() && !self.lab {
            "can oversell, so it needs an instance started with --lab".to_owned()
        } else if !self.shop.backends.has(*needs) {
            format!("needs {}, which is not set on this instance", needs.variable())
        } else {
            return Ok(());
        };
        Err(Fault::StrategyUnavailable(format!("strategy: `{name}` {problem}")))
    }

    /// Returns the sale too, which says who handled it and how often it had to retry.
    pub async fn sell(&self, request: Request) -> (Sale, Outcome) {
        let mut sale = Sale::new(self.shop.clone(), request, DEFAULT.name, self.limits.deadline);
        let mut outcome = self.route(&mut sale).await;
        if let Ok(Answer::Replayed(_)) = outcome {
            // The order may rest on a commit that no standby has. A later commit waits for both.
            let emit = "SELECT FROM pg_logical_emit_message(true, 'boxoffice', '')";
            let replicated =
                async { self.shop.backends.store.sales.get().await?.write(emit, &[]).await };
            outcome = replicated.await.and(outcome);
        }
        let label = match &outcome {
            Ok(Answer::Placed(_)) => "placed",
            Ok(Answer::Replayed(_)) => "replayed",
            Ok(Answer::Refused(refusal)) => refusal.code(),
            Err(fault) => fault.code(),
        };
        self.shop
            .metrics
            .sales
            .get_or_create(&[("strategy", sale.strategy), ("outcome", label)])
            .inc();
        (sale, outcome)
    }

    /// Starts with a guess at the event's strategy. Every strategy's read checks the guess, so a
    /// switch takes effect at once on all instances and costs no lookup of its own.
    async fn route(&self, sale: &mut Sale) -> Outcome {
        let _admitted = self.admit()?;
        let find = |name: &str| strategy::find(name).map_err(Fault::StrategyUnavailable);
        let mut strategy = match sale.request.strategy {
            Some(name) => find(name)?,
            None => self.strategies.get(sale.event_id()).unwrap_or(DEFAULT),
        };
        loop {
            sale.strategy = strategy.name;
            match self.run(strategy, sale).await {
                Err(Fault::OtherStrategy(name)) if Instant::now() < sale.deadline => {
                    strategy = find(&name)?
                }
                Err(fault @ Fault::Unavailable(_)) => {
                    // It may have failed before the read, and the event been switched over this.
                    self.strategies.set(sale.event_id(), DEFAULT);
                    return Err(fault);
                }
                outcome => return outcome,
            }
            self.check_available(strategy)?;
            self.strategies.set(sale.event_id(), strategy);
        }
    }

    async fn run(&self, strategy: &Strategy, sale: &Sale) -> Outcome {
        if strategy.name == DEFAULT.name {
            return sale.run(strategy.sell).await;
        }
        let turnstile = self.turnstiles.get(sale.event_id());
        let turn = timeout_at(sale.deadline, turnstile.acquire()).await;
        let _turn = turn.map_err(|_| Fault::Busy("this event's earlier buyers"))?;
        sale.run(strategy.sell).await
    }

    pub async fn settle(
        &self,
        event_id: Uuid,
        order_id: Uuid,
        action: Action,
    ) -> Result<Result<Order, Refusal>, Fault> {
        let outcome = async {
            let _admitted = self.admit()?;
            let settlement = Arc::new(Settlement { event_id, order_id, action });
            self.settlements
                .submit(event_id, settlement, Instant::now() + self.limits.deadline)
                .await
        }
        .await;
        let action = if action == Action::Confirm { "confirm" } else { "cancel" };
        let label = outcome
            .as_ref()
            .map_or_else(Fault::code, |done| done.as_ref().map_or_else(Refusal::code, |_| "done"));
        self.shop
            .metrics
            .settlements
            .get_or_create(&[("action", action), ("outcome", label)])
            .inc();
        outcome
    }

    /// This one count bounds every queue behind it.
    fn admit(&self) -> Result<Admitted<'_>, Fault> {
        let admitted = Admitted(&self.shop.metrics.waiting);
        match admitted.0.inc() < self.limits.max_waiting as i64 {
            true => Ok(admitted),
            false => Err(Fault::Overloaded),
        }
    }
}

struct Admitted<'a>(&'a Gauge);

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
