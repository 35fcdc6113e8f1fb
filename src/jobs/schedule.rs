//! A cron expression in a time zone.

use anyhow::Context;
use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use croner::Cron;

#[derive(Clone)]
pub struct Schedule {
    pub cron: Cron,
    pub zone: Tz,
}

/// Parses a cron expression that will fire at least once more.
pub fn a_cron(text: &str) -> anyhow::Result<Cron> {
    let cron: Cron = text.parse().map_err(|error| {
        anyhow::anyhow!(
            "{error} (a schedule looks like \"*/5 * * * * *\"; the seconds are optional)"
        )
    })?;
    let next = cron.find_next_occurrence(&Utc::now(), false).ok();
    next.map(|_| cron).context("this schedule never fires: no future date matches it")
}

impl Schedule {
    /// The last tick at or before `now`.
    pub fn latest(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        Some(self.cron.find_previous_occurrence(&self.local(now), true).ok()?.to_utc())
    }

    /// The first tick after `now`.
    pub fn after(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        Some(self.cron.find_next_occurrence(&self.local(now), false).ok()?.to_utc())
    }

    /// In whole seconds, so that every instance arrives at exactly the same instant for a tick.
    fn local(&self, now: DateTime<Utc>) -> DateTime<Tz> {
        now.trunc_subsecs(0).with_timezone(&self.zone)
    }
}
