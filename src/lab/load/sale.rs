//! One flash sale: its events, its crowd, and its audit.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::Method;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    check::{Findings, Raise, Terms, check},
    client::Client,
    crowd::Crowd,
    history::History,
    profile::Profile,
    row::Row,
    stored::Stored,
};
use crate::{
    domain::Event,
    lab::api::Api,
    strategy::{DEFAULT, Strategy},
};

/// How many events are created or read at once.
const AT_ONCE: usize = 8;

pub struct FlashSale {
    pub instances: Vec<Api>,
    pub strategy: &'static Strategy,
    pub profile: Profile,
    pub events: Vec<Event>,
    /// Counts the buyers who have come. Hidden unless it is replaced.
    pub progress: ProgressBar,
    /// Once this is cancelled, no further buyer starts.
    pub stop: CancellationToken,
    /// How long a buyer waits for one answer before sending the request again.
    pub request_timeout: Duration,
    /// A buyer who has had no clear answer for this long gives up, which ends the sale.
    pub patience: Duration,
    /// When the latest request that placed an order was sent.
    pub latest_sale: Arc<Mutex<Option<Instant>>>,
    /// What the history's times count from.
    pub epoch: Instant,
    pub raises: Arc<Mutex<Vec<Raise>>>,
}

impl FlashSale {
    /// Creates the events.
    pub async fn prepare(
        instances: &[Api],
        strategy: &'static Strategy,
        profile: &Profile,
    ) -> anyhow::Result<Self> {
        profile.validate()?;
        anyhow::ensure!(
            profile.suits(strategy),
            "only `{}` sells seats and baskets, and keeps a waiting list",
            DEFAULT.name
        );
        let mut event = profile.goods.settings(profile.tickets);
        event["name"] = format!("Load test: {}", strategy.name).into();
        event["strategy"] = strategy.name.into();
        event["max_per_buyer"] = profile.max_per_buyer.into();
        event["hold_seconds"] = profile.hold_seconds.into();
        let creations: Vec<_> =
            (0..profile.events).map(|_| instances[0].post::<Event>("/events", &event)).collect();
        Ok(Self {
            events: stream::iter(creations).buffered(AT_ONCE).try_collect().await?,
            instances: instances.to_vec(),
            strategy,
            profile: profile.clone(),
            progress: ProgressBar::hidden(),
            stop: CancellationToken::new(),
            request_timeout: Duration::from_secs(15),
            patience: Duration::from_secs(30),
            latest_sale: Arc::default(),
            epoch: Instant::now(),
            raises: Arc::default(),
        })
    }

    pub async fn run(&self) -> anyhow::Result<Row> {
        self.audit(&self.release_buyers().await?).await
    }

    pub async fn release_buyers(&self) -> anyhow::Result<History> {
        let crowd = Crowd {
            profile: self.profile.clone(),
            client: Client {
                goods: self.profile.goods,
                patience: self.patience,
                event_paths: self.events.iter().map(path).collect(),
                epoch: self.epoch,
                history: Mutex::default(),
                latest_sale: self.latest_sale.clone(),
            },
            progress: self.progress.clone(),
            stop: self.stop.child_token(),
            queue: Mutex::default(),
        };
        crowd.run(&self.instances, self.request_timeout).await
    }

    /// Whether all buyers have connected and set off, which gives the progress bar its length.
    pub fn has_begun(&self) -> bool {
        self.progress.length().is_some()
    }

    /// Gives a sale's only event more tickets, and keeps trying until the service has said yes or
    /// no. It says no if the event is oversold by more than that.
    pub async fn raise_capacity(&self, more: u32) {
        let (goods, event) = (self.profile.goods, path(&self.events[0]));
        let before = self.raises.lock().last().map_or(self.profile.tickets, |raise| raise.tickets);
        let tickets = (before + more).min(goods.most_tickets());
        let raise = Raise { tickets, first_sent: self.epoch.elapsed(), answered: Duration::MAX };
        self.raises.lock().push(raise);
        let settings = goods.settings(tickets);
        let status = loop {
            match self.instances[0].call(Method::PATCH, &event, Some(&settings)).await {
                Ok(reply) if !reply.status.is_server_error() => break reply.status,
                _ => sleep(Duration::from_millis(20)).await,
            }
        };
        if let Some(raise) = self.raises.lock().last_mut().filter(|_| status.is_success()) {
            raise.answered = self.epoch.elapsed();
        }
    }

    pub async fn audit(&self, history: &History) -> anyhow::Result<Row> {
        let Profile { goods, tickets, max_per_buyer, .. } = self.profile;
        let terms = Terms { goods, tickets, max_per_buyer, raises: self.raises.lock().clone() };
        let reads: Vec<_> =
            self.events.iter().map(|event| Stored::read(&self.instances[0], event.id)).collect();
        let mut reads = stream::iter(reads).buffered(AT_ONCE).enumerate();
        let (mut findings, mut unchecked) = (Findings::default(), &history.exchanges[..]);
        while let Some((event, stored)) = reads.next().await {
            let own;
            (own, unchecked) =
                unchecked.split_at(unchecked.partition_point(|it| it.event == event));
            check(&terms, own, &stored?, &mut findings);
        }
        Ok(Row::new(self.strategy, &self.profile, self.events[0].id, history, findings))
    }
}

fn path(event: &Event) -> String {
    format!("/events/{}", event.id)
}
