//! A cron expression in a time zone.

use chrono::{DateTime, SubsecRound, Utc};
use chrono_tz::Tz;
use croner::Cron;

#[derive(Clone)]
pub struct Schedule {
    pub cron: Cron,
    pub zone: Tz,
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
