//! The shape of a load test, as read from a TOML file.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::goods::{BLOCK, Goods};
use crate::strategy::{DEFAULT, Strategy};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub goods: Goods,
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
    /// The share of buyers who order again: until they are past the limit, or without one, once.
    pub come_back: Option<f64>,
    /// With seats, the share of buyers who name theirs.
    pub pick_seats: f64,
    /// The share of the others who would sit apart.
    pub apart: f64,
    /// The share of buyers who order by the waiting list.
    pub waitlist: f64,
    /// The share of the others who hold instead of purchasing.
    pub hold: f64,
    /// The share of holders who extend their hold by a second.
    pub extend: f64,
    /// The share of holders who confirm at once.
    pub confirm: f64,
    /// The share of the other holders who confirm just as the hold runs out.
    pub pay_late: f64,
    /// The share of those who ask for it to be revived.
    pub revive: f64,
    /// The share of buyers who give back all tickets but one.
    pub refund: f64,
    /// The share of buyers who end by cancelling.
    pub cancel: f64,
    /// The share of those who cancel only if the order is still held.
    pub only_if: f64,
    pub seed: u64,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            goods: Goods::Counted,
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
            come_back: None,
            pick_seats: 0.25,
            apart: 0.25,
            waitlist: 0.0,
            hold: 0.0,
            extend: 0.0,
            confirm: 1.0,
            pay_late: 0.0,
            revive: 0.5,
            refund: 0.0,
            cancel: 0.0,
            only_if: 0.0,
            seed: 1,
        }
    }
}

impl Profile {
    /// New buyers for one ticket each, which never run out: for measuring a rate.
    pub fn endless(length: Duration) -> Self {
        Self {
            tickets: 50_000_000,
            buyers: 10_000_000,
            duration: Some(length),
            double_click: 0.0,
            come_back: Some(0.0),
            ..Self::default()
        }
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let text = fs::read_to_string(path)?;
            ensure!(!text.trim().is_empty(), "it is empty");
            Ok(toml::from_str(&text)?)
        };
        read().with_context(|| format!("cannot read the profile {}", path.display()))
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        let counts = [
            ("tickets", self.tickets, 0..=self.goods.most_tickets()),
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
        ensure!(
            self.goods != Goods::Seats || self.max_quantity <= BLOCK.min(self.tickets),
            "with seats, max_quantity must not be above {BLOCK}, or above tickets"
        );
        ensure!(
            self.pay_late == 0.0 || self.hold_seconds <= 60,
            "with pay_late, the test waits for holds to run out, so hold_seconds must be at most 60"
        );
        ensure!(self.duration != Some(Duration::ZERO), "duration must be longer than 0s");
        let shares = [
            ("double_click", self.double_click),
            ("come_back", self.come_back()),
            ("pick_seats", self.pick_seats),
            ("apart", self.apart),
            ("waitlist", self.waitlist),
            ("hold", self.hold),
            ("extend", self.extend),
            ("confirm", self.confirm),
            ("pay_late", self.pay_late),
            ("revive", self.revive),
            ("refund", self.refund),
            ("cancel", self.cancel),
            ("only_if", self.only_if),
        ];
        for (name, share) in shares {
            ensure!(
                (0.0..=1.0).contains(&share),
                "{name} is a share of the buyers from 0 to 1, not {share}"
            );
        }
        Ok(())
    }

    pub fn suits(&self, strategy: &Strategy) -> bool {
        strategy.name == DEFAULT.name || (self.goods == Goods::Counted && self.waitlist == 0.0)
    }

    /// A limit that nobody tries to pass is not tested.
    pub(super) fn come_back(&self) -> f64 {
        self.come_back.unwrap_or(if self.max_per_buyer.is_some() { 0.1 } else { 0.0 })
    }
}
