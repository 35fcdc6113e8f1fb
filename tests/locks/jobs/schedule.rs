//! Cron expressions, time zones, and the days on which the clocks change.

use boxoffice::jobs::{Schedule, a_cron};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::Office;
use crate::support::*;

/// Paris goes from 02:00 to 03:00 at 01:00 UTC.
const SPRING: &str = "2025-03-30T00:00:00Z";
/// Paris goes from 03:00 back to 02:00 at 01:00 UTC.
const AUTUMN: &str = "2025-10-26T00:00:00Z";

/// The ticks, in UTC, that a scheduler in Paris claims in the three hours from `start`.
fn ticks(cron: &str, start: &str) -> Vec<String> {
    let schedule = Schedule { cron: a_cron(cron).unwrap(), zone: chrono_tz::Europe::Paris };
    let start: DateTime<Utc> = start.parse().unwrap();
    let (mut last_tick, mut ticks) = (start, Vec::new());
    for minute in 0..180 {
        let now = start + TimeDelta::minutes(minute) + TimeDelta::milliseconds(59_500);
        let latest = schedule.latest(now).unwrap();
        assert!(latest <= now && now < schedule.after(now).unwrap());
        if latest > last_tick {
            assert_eq!(schedule.after(last_tick), Some(latest), "it would have slept past it");
            ticks.push(latest.format("%T").to_string());
            last_tick = latest;
        }
    }
    ticks
}

#[test]
fn a_time_that_the_clocks_skip_runs_when_the_gap_ends() {
    assert_eq!(ticks("15 30 2 * * *", SPRING), ["01:00:00"]);
}

#[test]
fn a_time_that_the_clocks_repeat_runs_once() {
    assert_eq!(ticks("15 30 2 * * *", AUTUMN), ["00:30:15"]);
    assert_eq!(ticks("30 2 * * *", AUTUMN), ["00:30:00"]);
}

#[test]
fn an_interval_keeps_its_pace_when_the_clocks_change() {
    for day in [SPRING, AUTUMN] {
        assert_eq!(ticks("15 30 * * * *", day), ["00:30:15", "01:30:15", "02:30:15"]);
    }
}

#[tokio::test]
async fn an_instance_reads_its_schedule_in_its_time_zone() {
    let mut office = Office::new().await;
    let flags = ["--prewarm-stock-schedule", "15 0 9 * * *", "--job-time-zone", "Asia/Kolkata"];
    office.start(&["a"], &flags).await;
    let jobs: Value = office.api(0).get("/jobs").await.unwrap();
    let job = jobs["items"].as_array().unwrap().iter().find(|job| job["name"] == "prewarm-stock");
    assert_eq!(job.unwrap()["schedule"], "15 0 9 * * *");
    assert!(job.unwrap()["next_tick"].as_str().unwrap().ends_with("T03:30:15Z"));
}

#[tokio::test]
async fn a_bad_setting_is_an_error_at_start_that_names_the_cause() {
    let office = Office::new().await;
    let database = [("DATABASE_URL", office.addresses.database_url.as_deref().unwrap())];
    for (flag, value, message) in [
        ("--job-time-zone", "Europe/Atlantis", "--job-time-zone"),
        ("--job-lock", "zookeeper", "ZOOKEEPER_URL"),
        ("--expire-holds-schedule", "61 * * * * *", "--expire-holds-schedule"),
        ("--prewarm-stock-schedule", "every second", "a schedule looks like"),
        ("--prewarm-stock-schedule", "0 0 0 30 2 *", "never fires"),
        ("--expire-holds-schedule", "0 0 0 1 1 * 2020", "never fires"),
    ] {
        let words = [BINARY, "serve", "--listen", "127.0.0.1:0", flag, value];
        Program::start(&words, &database).ends_with(2, message).await;
    }
}
