//! The shape of a load test, as read from a TOML file.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, ensure};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// For each event.
    pub tickets: u32,
    /// Over all events.
    pub buyers: u32,
    pub events: u32,
    /// Over all instances.
    pub connections: u32,
    /// Buyers per second. Without it they are all released together.
    pub rate: Option<u32>,
    /// No buyer starts after this.
    #[serde(with = "humantime_serde")]
    pub duration: Option<Duration>,
    /// Each buyer asks for 1 to this many tickets.
    pub max_quantity: u32,
    pub max_per_buyer: Option<u32>,
    pub hold_seconds: u32,
    /// The share of buyers who send their request twice at once.
    pub double_click: f64,
    /// The share of buyers who hold instead of purchasing.
    pub hold: f64,
    /// The share of those who then confirm.
    pub confirm: f64,
    /// The share of buyers who end by cancelling.
    pub cancel: f64,
    pub seed: u64,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            tickets: 100,
            buyers: 2000,
            events: 1,
            connections: 128,
            rate: None,
            duration: None,
            max_quantity: 1,
            max_per_buyer: None,
            hold_seconds: 600,
            double_click: 0.05,
            hold: 0.0,
            confirm: 1.0,
            cancel: 0.0,
            seed: 1,
        }
    }
}

/// What one buyer will do.
pub(super) struct Intent {
    pub name: String,
    pub event: usize,
    pub quantity: u32,
    pub double_clicks: bool,
    pub holds: bool,
    pub confirms: bool,
    pub cancels: bool,
}

impl Profile {
    /// New buyers for one ticket each, which never run out: for measuring a rate.
    pub fn endless(length: Duration) -> Self {
        Self {
            tickets: 50_000_000,
            buyers: 10_000_000,
            duration: Some(length),
            double_click: 0.0,
            ..Self::default()
        }
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(toml::from_str(&fs::read_to_string(path)?)?);
        read().with_context(|| format!("cannot read the profile {}", path.display()))
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        let counts = [
            ("tickets", self.tickets, 0..=1_000_000_000),
            ("buyers", self.buyers, 1..=10_000_000),
            ("events", self.events, 1..=100_000),
            ("connections", self.connections, 1..=20_000),
            ("rate", self.rate.unwrap_or(1), 1..=10_000_000),
            ("hold_seconds", self.hold_seconds, 1..=2_592_000),
            ("max_per_buyer", self.max_per_buyer.unwrap_or(1), 1..=1_000_000_000),
            ("max_quantity", self.max_quantity, 1..=1_000_000_000),
        ];
        for (name, value, allowed) in counts {
            ensure!(
                allowed.contains(&value),
                "{name} must be from {} to {}, not {value}",
                allowed.start(),
                allowed.end()
            );
        }
        ensure!(
            self.max_per_buyer.is_none_or(|limit| self.max_quantity <= limit),
            "max_quantity must not be above max_per_buyer"
        );
        ensure!(self.duration != Some(Duration::ZERO), "duration must be longer than 0s");
        let shares = [
            ("double_click", self.double_click),
            ("hold", self.hold),
            ("confirm", self.confirm),
            ("cancel", self.cancel),
        ];
        for (name, share) in shares {
            ensure!(
                (0.0..=1.0).contains(&share),
                "{name} is a share of the buyers from 0 to 1, not {share}"
            );
        }
        Ok(())
    }

    /// Follows from the seed and the buyer's number, so a crowd of millions needs no list.
    pub(super) fn intent(&self, buyer: u32) -> Intent {
        let mut random = SmallRng::seed_from_u64(self.seed.rotate_left(32) ^ u64::from(buyer));
        let holds = random.random_bool(self.hold);
        Intent {
            // Real buyers do not arrive in alphabetical order.
            name: format!("{:08x}-{buyer}", random.random::<u32>()),
            event: random.random_range(0..self.events) as usize,
            quantity: random.random_range(1..=self.max_quantity),
            double_clicks: random.random_bool(self.double_click),
            holds,
            confirms: holds && random.random_bool(self.confirm),
            cancels: random.random_bool(self.cancel),
        }
    }
}
