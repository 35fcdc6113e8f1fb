//! The buyers. Each connection takes the next click, sends it until it has a clear answer, and
//! writes down what it was told.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use bytes::Bytes;
use futures_util::future::try_join_all;
use hyper::{Method, StatusCode};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    FlashSale, Profile,
    check::{Buyer, Told},
    profile::Intent,
};
use crate::{
    domain::Status,
    lab::api::{Api, Reply},
};

/// A buyer who has had no clear answer for this long gives up, and that ends the test.
const PATIENCE: Duration = Duration::from_secs(30);

/// What the buyers were told, and when.
#[derive(Default)]
pub struct History {
    pub clicks: Vec<Click>,
    /// The `X-Instance` values seen, which also counts the instances behind a balancer.
    pub instances: BTreeSet<String>,
    /// How many buyers of one event each instance lets into a one-at-a-time strategy, by its name.
    pub admitted: BTreeMap<String, usize>,
    /// Whether the sale was stopped while buyers were still to come.
    pub stopped: bool,
    /// What the latest failed request was told.
    pub last_failure: Option<String>,
    pub retries: u64,
    pub fence_refusals: u64,
    /// Requests that got a 5xx or no answer, and were sent again.
    pub failed_requests: u64,
    /// Those of them that may have taken effect.
    pub unknown_outcomes: u64,
}

/// Times count from the release of the crowd.
pub struct Click {
    pub buyer: u32,
    /// The last thing that it was told.
    pub told: Told,
    pub replayed: bool,
    /// On the way, a request of its had an unknown outcome.
    pub was_in_doubt: bool,
    /// When it was sent or, at a fixed rate, should have been.
    pub due: Duration,
    pub answered: Duration,
}

impl History {
    pub(super) fn buyers_by_event(&self, profile: &Profile) -> Vec<Vec<Buyer>> {
        let mut by_event: Vec<Vec<Buyer>> = (0..profile.events).map(|_| Vec::new()).collect();
        for clicks in self.clicks.chunk_by(|a, b| a.buyer == b.buyer) {
            let intent = profile.intent(clicks[0].buyer);
            by_event[intent.event].push(Buyer {
                name: intent.name,
                quantity: intent.quantity.into(),
                told: clicks.iter().map(|click| click.told).collect(),
                was_in_doubt: clicks.iter().any(|click| click.was_in_doubt),
            });
        }
        by_event
    }
}

struct Crowd {
    profile: Profile,
    event_paths: Vec<String>,
    released: Instant,
    /// The next buyer, and whether that buyer has clicked once already.
    next: Mutex<(u32, bool)>,
    history: Mutex<History>,
    progress: ProgressBar,
    stop: CancellationToken,
    latest_sale: Arc<Mutex<Option<Instant>>>,
}

pub async fn run(sale: &FlashSale) -> anyhow::Result<History> {
    #[derive(Deserialize)]
    struct Health {
        instance: String,
        contenders: Option<usize>,
    }
    let count = sale.profile.connections.min(sale.profile.buyers * 2) as usize;
    let connections = sale.instances.iter().cycle().take(count.max(sale.instances.len()));
    let connections: Vec<Api> = connections.map(|api| api.separate(sale.request_timeout)).collect();
    // Connect first, so that the buyers really start together.
    let mut admitted = BTreeMap::new();
    for some in connections.chunks(256) {
        let found = try_join_all(some.iter().map(|api| api.get::<Health>("/healthz"))).await?;
        admitted.extend(found.into_iter().map(|it| (it.instance, it.contenders.unwrap_or(2))));
    }

    sale.progress.set_length(sale.profile.buyers.into());
    let crowd = Arc::new(Crowd {
        profile: sale.profile.clone(),
        event_paths: sale.events.iter().map(|event| format!("/events/{}", event.id)).collect(),
        released: Instant::now(),
        next: Mutex::default(),
        history: Mutex::new(History { admitted, ..History::default() }),
        progress: sale.progress.clone(),
        stop: sale.stop.child_token(),
        latest_sale: sale.latest_sale.clone(),
    });
    // The first clicks are dealt before any is sent, so that even two meet different instances.
    let firsts: Vec<_> = (0..count).map(|_| crowd.next_click()).collect();
    let start = |(number, first)| {
        let own = connections[number..].iter().step_by(count).cloned().collect();
        crowd.clone().keep_clicking(own, first)
    };
    let mut tasks: JoinSet<_> = firsts.into_iter().enumerate().map(start).collect();
    while let Some(finished) = tasks.join_next().await {
        finished??;
    }
    let mut history = std::mem::take(&mut *crowd.history.lock());
    history.clicks.sort_by_key(|click| click.buyer);
    Ok(history)
}

impl Crowd {
    async fn keep_clicking(
        self: Arc<Self>,
        apis: Vec<Api>,
        first: Option<(u32, Intent, Duration)>,
    ) -> anyhow::Result<()> {
        let clicks = first.into_iter().chain(std::iter::from_fn(|| self.next_click()));
        for ((buyer, intent, due), api) in clicks.zip(apis.iter().cycle()) {
            if self.profile.rate.is_some() {
                sleep_until(self.released + due).await;
            }
            let mut click = Click {
                buyer,
                told: Told::Nothing,
                replayed: false,
                was_in_doubt: false,
                due,
                answered: due,
            };
            self.check_out(api, &intent, &mut click).await?;
            click.answered = self.released.elapsed();
            self.history.lock().clicks.push(click);
            self.progress.set_position(buyer.into());
        }
        Ok(())
    }

    /// A double click is handed out twice in a row, so its halves race on two connections.
    fn next_click(&self) -> Option<(u32, Intent, Duration)> {
        let mut next = self.next.lock();
        let (buyer, is_second) = *next;
        let now = self.released.elapsed();
        // At a fixed rate, latency counts from the schedule: a stall must not hide its own queue.
        let due = self.profile.rate.map_or(now, |rate| Duration::from_secs(buyer.into()) / rate);
        if buyer == self.profile.buyers || self.profile.duration.is_some_and(|limit| due >= limit) {
            return None;
        }
        if self.stop.is_cancelled() && !is_second {
            self.history.lock().stopped = true;
            return None;
        }
        let intent = self.profile.intent(buyer);
        *next = if intent.double_clicks && !is_second { (buyer, true) } else { (buyer + 1, false) };
        Some((buyer, intent, due))
    }

    async fn check_out(&self, api: &Api, intent: &Intent, click: &mut Click) -> anyhow::Result<()> {
        let event = self.event_paths[intent.event].as_str();
        let path = [event, if intent.holds { "/holds" } else { "/purchases" }].concat();
        let body = format!(r#"{{"buyer":"{}","quantity":{}}}"#, intent.name, intent.quantity);
        let Some(reply) = self.insist(api, &path, body.into(), intent, click).await? else {
            return Ok(());
        };
        click.replayed = is_replay(&reply);
        click.told = told(&reply)?.unwrap_or(Told::SoldOut);

        for (action, wanted) in [("confirm", intent.confirms), ("cancel", intent.cancels)] {
            if let (Told::Order { id, .. }, true) = (click.told, wanted)
                && let Some(reply) = self
                    .insist(
                        api,
                        &format!("{event}/orders/{id}/{action}"),
                        Bytes::new(),
                        intent,
                        click,
                    )
                    .await?
            {
                click.told = told(&reply)?.unwrap_or(click.told);
            }
        }
        Ok(())
    }

    /// Sends the request, with the same key, until the answer is a clear yes or no.
    async fn insist(
        &self,
        api: &Api,
        path: &str,
        body: Bytes,
        intent: &Intent,
        click: &mut Click,
    ) -> anyhow::Result<Option<Reply>> {
        let give_up = Instant::now() + PATIENCE;
        while Instant::now() < give_up {
            let request = api.request(Method::POST, path).header("idempotency-key", &intent.name);
            let sent = Instant::now();
            let reply = api.send(request.body(body.clone())?).await.ok();
            if let Some(reply) = &reply {
                self.history.lock().note(reply);
                if reply.status == StatusCode::CREATED && !is_replay(reply) {
                    let mut latest = self.latest_sale.lock();
                    *latest = (*latest).max(Some(sent));
                }
            }
            let problem = match reply {
                Some(reply) if !reply.status.is_server_error() => return Ok(Some(reply)),
                failed => failed.and_then(|reply| reply.problem()),
            };
            self.history.lock().last_failure =
                Some(problem.as_ref().map_or("no answer".into(), ToString::to_string));
            let in_doubt = problem.is_none_or(|problem| problem.code == "outcome_unknown");
            click.was_in_doubt |= in_doubt;
            self.history.lock().failed_requests += 1;
            self.history.lock().unknown_outcomes += u64::from(in_doubt);
            sleep(Duration::from_millis(rand::random_range(20..200))).await;
        }
        self.stop.cancel();
        Ok(None)
    }
}

impl History {
    fn note(&mut self, reply: &Reply) {
        let count =
            |name: &str| reply.header(name).and_then(|count| count.parse().ok()).unwrap_or(0);
        self.retries += count("x-retries");
        self.fence_refusals += count("x-fence-refusals");
        if let Some(instance) =
            reply.header("x-instance").filter(|name| !self.instances.contains(*name))
        {
            self.instances.insert(instance.into());
        }
    }
}

fn is_replay(reply: &Reply) -> bool {
    reply.headers.contains_key("idempotent-replayed")
}

/// `None` for a refusal that a buyer has to expect. Any other is a fault in the test's set-up.
fn told(reply: &Reply) -> anyhow::Result<Option<Told>> {
    #[derive(Deserialize)]
    struct Placed {
        id: Uuid,
        status: Status,
    }
    let is_expected = |code: &str| matches!(code, "sold_out" | "hold_expired" | "order_cancelled");
    if reply.status == StatusCode::CONFLICT
        && reply.problem().is_some_and(|problem| is_expected(&problem.code))
    {
        return Ok(None);
    }
    let Placed { id, status } =
        reply.json().context("a buyer got an answer that the test does not expect")?;
    Ok(Some(Told::Order { id, status }))
}
