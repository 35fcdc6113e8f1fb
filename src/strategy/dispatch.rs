//! The way in for every write to an event: admission, the deadline, the choice of strategy, and the
//! count of outcomes.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::OptionFuture;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use uuid::Uuid;

use super::{
    registry::{DEFAULT, Strategy, find},
    shared::sale::{Attempt, Outcome, Sale, SellFn},
};
use crate::{
    domain::{Action, Answer, Command, Fault, Kind, Request},
    engine::{Admission, PerEvent, Reply, Room},
    shop::Shop,
};

const BLOCKED_CONTENDERS: usize = 4;

pub struct Limits {
    pub deadline: Duration,
    pub max_waiting: usize,
    /// How many of one event's buyers are let into a one-at-a-time strategy at once. The rest queue in
    /// memory, where they cost nothing and leave the connections to other events.
    pub contenders: usize,
    pub work: Duration,
}

pub struct Sales {
    pub shop: Arc<Shop>,
    pub lab: bool,
    pub limits: Limits,
    admission: Admission,
    turnstiles: PerEvent<Semaphore>,
    /// For the buyers of all events whose rows stay locked, who would take every connection.
    blocked_turnstile: Semaphore,
}

impl Sales {
    pub fn new(shop: Arc<Shop>, limits: Limits) -> Self {
        let admission = Admission::new(limits.max_waiting, shop.metrics.waiting.clone());
        let turnstiles = PerEvent::new(move || Semaphore::new(limits.contenders));
        let blocked_turnstile = Semaphore::new(BLOCKED_CONTENDERS);
        Self { lab: shop.engine.lab, shop, limits, admission, turnstiles, blocked_turnstile }
    }

    /// Says why, if this instance cannot run the strategy.
    pub fn check_available(&self, strategy: &Strategy) -> Result<(), Fault> {
        let Strategy { name, needs, .. } = strategy;
        let problem = if *name != DEFAULT.name && self.shop.backends.store.sales.is_on_citus() {
            format!("does not run on Citus; only `{}` does", DEFAULT.name)
        } else if !strategy.is_safe() && !self.lab {
            "can oversell, so it needs an instance started with --lab".to_owned()
        } else if !self.shop.backends.has(*needs) {
            format!("needs {}, which is not set on this instance", needs.variable())
        } else {
            return Ok(());
        };
        Err(Fault::StrategyUnavailable(format!("strategy: `{name}` {problem}")))
    }

    /// Returns the sale too, which says who handled it and how often it had to retry.
    pub async fn sell(&self, request: Request) -> (Sale, Reply) {
        let mut sale = Sale::new(self.shop.clone(), request, DEFAULT.name, self.limits.deadline);
        sale.work = self.limits.work;
        let reply = self.route(&mut sale).await;
        let labels = [("strategy", sale.strategy), ("outcome", outcome(&reply))];
        self.shop.metrics.sales.get_or_create(&labels).inc();
        (sale, reply)
    }

    /// Goes by the strategy that the event last had. Every write checks that, so a switch takes
    /// effect at once on all instances and costs no lookup of its own.
    async fn route(&self, sale: &mut Sale) -> Reply {
        let (event_id, cache) = (sale.request.event_id, &self.shop.engine.cache);
        let _admitted = self.admission.admit(event_id, Room::NewOrders)?;
        sale.known = cache.event(event_id);
        // If what is cached leads nowhere, the engine answers, or learns the event's true strategy.
        let mut strategy = self.strategy_for(sale).ok().flatten();
        loop {
            let attempt = match strategy {
                Some(strategy) => self.attempt(strategy, sale).await,
                None => sale.join_next_batch().await.map(Outcome::Answered),
            };
            let is_own_sale = matches!(attempt, Ok(Outcome::Sold(_)));
            let answer = match conclude(sale, attempt).await {
                Err(fault) if sale.strategy != DEFAULT.name => {
                    Box::pin(self.recover(sale, fault)).await?
                }
                concluded => concluded?,
            };
            if let Some(answer) = answer {
                if !is_own_sale {
                    sale.strategy = self.credit(sale, &answer);
                }
                return Ok(answer);
            }
            sale.known = cache.event(event_id);
            strategy = self.strategy_for(sale)?;
        }
    }

    /// After a fault in a one-at-a-time strategy: the event may have been switched away from it.
    /// `None` if the sale should start again under another.
    async fn recover(&self, sale: &mut Sale, fault: Fault) -> Result<Option<Answer>, Fault> {
        let (event_id, cache) = (sale.request.event_id, &self.shop.engine.cache);
        cache.forget(event_id);
        if !matches!(fault, Fault::Unavailable(_)) {
            return Err(fault);
        }
        let answer = conclude(sale, sale.join_next_batch().await.map(Outcome::Answered)).await?;
        sale.known = cache.event(event_id);
        let is_switched = self.strategy_for(sale)?.is_some_and(|it| it.name != sale.strategy);
        if answer.is_some() || is_switched { Ok(answer) } else { Err(fault) }
    }

    /// The strategy that an answer from the engine counts under.
    fn credit(&self, sale: &mut Sale, answer: &Answer) -> &'static str {
        if let Answer::Placed(_) = answer {
            return DEFAULT.name;
        }
        sale.known = self.shop.engine.cache.event(sale.request.event_id);
        self.strategy_for(sale).ok().flatten().map_or(sale.strategy, |strategy| strategy.name)
    }

    /// `None` if only the engine can tell what to do with the request.
    fn strategy_for(&self, sale: &Sale) -> Result<Option<&'static Strategy>, Fault> {
        let (Some(known), request) = (&sale.known, &sale.request) else { return Ok(None) };
        let name = request.strategy(&known.event);
        if name == DEFAULT.name {
            return Ok(Some(DEFAULT));
        }
        let strategy = find(name).map_err(Fault::StrategyUnavailable)?;
        self.check_available(strategy)?;
        let is_plain = request.goods.items.is_empty() && request.kind != Kind::Waitlist;
        Ok((is_plain && known.event.needs_engine_for().is_none()).then_some(strategy))
    }

    async fn attempt(&self, strategy: &'static Strategy, sale: &mut Sale) -> Attempt {
        sale.strategy = strategy.name;
        if strategy.name == DEFAULT.name {
            return (strategy.sell)(sale).await;
        }
        let (event_id, cache) = (sale.request.event_id, &self.shop.engine.cache);
        let turnstile = self.turnstiles.get(event_id);
        let turns = async {
            let own = turnstile.acquire().await;
            let is_blocked = !self.lab && cache.is_blocked(event_id);
            (own, OptionFuture::from(is_blocked.then(|| self.blocked_turnstile.acquire())).await)
        };
        let turns = timeout_at(sale.deadline, turns).await;
        let _turns = turns.map_err(|_| Fault::Busy("this event's earlier buyers"))?;
        let attempt = (strategy.sell)(sale).await;
        match &attempt {
            Ok(Outcome::Sold(_)) => cache.unblock(event_id),
            Err(fault) if *fault == Fault::BLOCKED => cache.block(event_id),
            _ => {}
        }
        attempt
    }

    /// Any command but a new order.
    pub async fn submit(&self, event_id: Uuid, command: Command) -> Reply {
        let action = match &command {
            Command::FollowUp { action: Action::Confirm { .. }, .. } => Some("confirm"),
            Command::FollowUp { action: Action::Cancel { .. }, .. } => Some("cancel"),
            Command::FollowUp { action: Action::Amend(_), .. } => Some("amend"),
            _ => None,
        };
        let reply = async {
            let _admitted = self.admission.admit(event_id, Room::EverythingElse)?;
            self.shop.engine.submit(event_id, command, Instant::now() + self.limits.deadline).await
        };
        let reply = reply.await;
        if let Some(action) = action {
            let labels = [("action", action), ("outcome", outcome(&reply))];
            self.shop.metrics.settlements.get_or_create(&labels).inc();
        }
        reply
    }

    /// Runs one way of selling until it has an answer, whatever the event's strategy is.
    pub async fn sell_with(sell: SellFn, sale: &mut Sale) -> Reply {
        loop {
            let attempt = sell(sale).await;
            if let Some(answer) = conclude(sale, attempt).await? {
                return Ok(answer);
            }
            sale.known = sale.shop.engine.cache.event(sale.request.event_id).or(sale.known.take());
        }
    }
}

/// The answer that an attempt leads to, or `None` if the sale has to start again.
async fn conclude(sale: &Sale, attempt: Attempt) -> Result<Option<Answer>, Fault> {
    let answer = match attempt {
        Ok(Outcome::Sold(order)) => Answer::Placed(order),
        Ok(Outcome::Answered(answer)) => answer,
        // The rules are written once, so it is for the engine to say why there is no sale.
        Ok(Outcome::SoldOut) | Err(Fault::Unexpected(_)) => sale.join_next_batch().await?,
        Ok(Outcome::FencedOff) => {
            sale.fence_refusals.fetch_add(1, Relaxed);
            sale.shop.metrics.fence_refusals.get_or_create(&[("strategy", sale.strategy)]).inc();
            return sale.count_retry().map(|()| None);
        }
        Err(Fault::Conflict(_)) => return sale.count_retry().map(|()| None),
        Err(fault) => return Err(fault),
    };
    match answer {
        Answer::Allowed if Instant::now() < sale.deadline => Ok(None),
        Answer::Allowed => Err(Fault::Busy("a turn to write")),
        answer => Ok(Some(answer)),
    }
}

/// The name in the metrics.
fn outcome(reply: &Reply) -> &'static str {
    match reply {
        Ok(Answer::Placed(_)) => "placed",
        Ok(Answer::Replayed(_)) => "replayed",
        Ok(Answer::Refused(refusal)) => refusal.code(),
        Ok(_) => "done",
        Err(fault) => fault.code(),
    }
}
