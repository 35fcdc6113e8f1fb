//! A flash sale against running instances, and its audit.
//!
//! The `crowd` buys and records what it is told. `check` compares that with the stored orders,
//! and `row` sums both up.

pub mod check;
mod crowd;
mod profile;
mod row;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use crowd::History;
pub use profile::Profile;
pub use row::Row;

use super::api::Api;
use crate::{domain::Event, strategy::Strategy};

/// How many events are created or read at once.
const AT_ONCE: usize = 8;

pub struct FlashSale {
    pub instances: Vec<Api>,
    pub strategy: &'static Strategy,
    pub profile: Profile,
    pub events: Vec<Event>,
    /// Counts the clicks that have been answered. Hidden unless it is replaced.
    pub progress: ProgressBar,
    /// Once this is cancelled, no further buyer starts.
    pub stop: CancellationToken,
    /// How long a buyer waits for one answer before sending the request again.
    pub request_timeout: Duration,
    /// When the latest request that placed an order was sent.
    pub latest_sale: Arc<Mutex<Option<Instant>>>,
}

impl FlashSale {
    /// Creates the events.
    pub async fn prepare(
        instances: &[Api],
        strategy: &'static Strategy,
        profile: &Profile,
    ) -> anyhow::Result<Self> {
        profile.validate()?;
        let event = json!({
            "name": format!("Load test: {}", strategy.name),
            "capacity": profile.tickets,
            "strategy": strategy.name,
            "max_per_buyer": profile.max_per_buyer,
            "hold_seconds": profile.hold_seconds,
        });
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
            latest_sale: Arc::default(),
        })
    }

    pub async fn run(&self) -> anyhow::Result<Row> {
        self.audit(&self.release_buyers().await?).await
    }

    pub async fn release_buyers(&self) -> anyhow::Result<History> {
        crowd::run(self).await
    }

    /// Whether all buyers have connected and set off, which gives the progress bar its length.
    pub fn has_begun(&self) -> bool {
        self.progress.length().is_some()
    }

    pub async fn audit(&self, history: &History) -> anyhow::Result<Row> {
        let buyers = history.buyers_by_event(&self.profile);
        let checks: Vec<_> = self
            .events
            .iter()
            .zip(&buyers)
            .map(|(event, buyers)| self.check(event, buyers))
            .collect();
        let findings: Vec<check::Findings> =
            stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
        Ok(Row::new(self, history, findings.into_iter().sum()))
    }

    async fn check(
        &self,
        event: &Event,
        buyers: &[check::Buyer],
    ) -> anyhow::Result<check::Findings> {
        // The pages are not one snapshot, so read again if a hold expired in the middle.
        let api = &self.instances[0];
        for _ in 0..100 {
            let before = api.event(event.id).await?;
            let orders = api.orders(event.id).await?;
            if api.event(event.id).await? == before {
                let added = (before.capacity - event.capacity).max(0);
                return Ok(check::check(&before, added, &orders, buyers));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        anyhow::bail!("event {} keeps changing, so it cannot be audited", event.id)
    }
}
