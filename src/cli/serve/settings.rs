//! An instance's settings.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    time::Duration,
};

use chrono_tz::Tz;
use clap::builder::BoolishValueParser;
use croner::Cron;

use crate::{
    cli::work::some_work,
    http::Tokens,
    jobs::a_cron,
    shop::{Addresses, LockKind},
};

#[derive(clap::Args)]
pub struct Settings {
    /// Offer the unsafe strategies, ?strategy= and stepping. Never for real sales
    #[arg(long, env = "BOXOFFICE_LAB", value_parser = BoolishValueParser::new())]
    pub lab: bool,
    /// Other work in every sale, between its read and its write, up to 1s. Needs --lab
    #[arg(long, env = "BOXOFFICE_WORK", requires = "lab", value_name = "DURATION", value_parser = some_work)]
    pub work: Option<Duration>,
    /// This instance's name, in X-Instance and for pinning jobs [default: HOST:PORT]
    #[arg(long, env = "BOXOFFICE_INSTANCE", value_name = "NAME")]
    pub instance: Option<String>,

    #[command(flatten)]
    pub addresses: Addresses,
    #[command(flatten)]
    pub tokens: Tokens,

    /// How long a request may wait for its turn or a lock before it gets a 503
    #[arg(long, env = "BOXOFFICE_DEADLINE", help_heading = "Limits", default_value = "5s", value_name = "DURATION", value_parser = a_wait)]
    pub deadline: Duration,
    /// How many new orders may wait for one event at once; more get a 503
    #[arg(
        long,
        env = "BOXOFFICE_MAX_WAITING",
        help_heading = "Limits",
        default_value = "10000",
        value_name = "N"
    )]
    pub max_waiting: NonZeroUsize,
    /// How many clients may be connected at once; more get a 503
    #[arg(
        long,
        env = "BOXOFFICE_MAX_CONNECTIONS",
        help_heading = "Limits",
        default_value = "16000",
        value_name = "N"
    )]
    pub max_connections: std::num::NonZeroU32,
    /// How long a client may be idle, or take to send a request's head
    #[arg(long, env = "BOXOFFICE_CLIENT_TIMEOUT", help_heading = "Limits", default_value = "30s", value_name = "DURATION", value_parser = a_wait)]
    pub client_timeout: Duration,
    /// Postgres connections for the strategies other than batch. Up to 14 more serve everything else
    #[arg(
        long,
        env = "BOXOFFICE_SALE_CONNECTIONS",
        help_heading = "Limits",
        default_value = "10",
        value_name = "N"
    )]
    pub sale_connections: NonZeroU16,
    /// How many of one event's buyers contend at once under a strategy other than batch
    /// [default: 2, and with --lab as many as there are sale connections]
    #[arg(long, env = "BOXOFFICE_CONTENDERS", help_heading = "Limits", value_name = "N")]
    pub contenders: Option<NonZeroU16>,

    /// Run no scheduled jobs on this instance
    #[arg(long, env = "BOXOFFICE_NO_JOBS", help_heading = "Jobs", value_parser = BoolishValueParser::new())]
    pub no_jobs: bool,
    /// Where the jobs' locks live. Use the same on every instance
    #[arg(
        long,
        env = "BOXOFFICE_JOB_LOCK",
        help_heading = "Jobs",
        default_value = "postgres",
        value_name = "BACKEND"
    )]
    pub job_lock: LockKind,
    /// When expire-holds runs: cron, with an optional first field for seconds
    #[arg(
        long,
        env = "BOXOFFICE_EXPIRE_HOLDS_SCHEDULE",
        help_heading = "Jobs",
        default_value = "* * * * * *",
        value_name = "CRON",
        value_parser = a_cron
    )]
    pub expire_holds_schedule: Cron,
    /// When prewarm-stock runs
    #[arg(
        long,
        env = "BOXOFFICE_PREWARM_STOCK_SCHEDULE",
        help_heading = "Jobs",
        default_value = "*/5 * * * * *",
        value_name = "CRON",
        value_parser = a_cron
    )]
    pub prewarm_stock_schedule: Cron,
    /// The time zone of the schedules, such as Europe/Paris
    #[arg(
        long,
        env = "BOXOFFICE_JOB_TIME_ZONE",
        help_heading = "Jobs",
        default_value = "UTC",
        value_name = "ZONE"
    )]
    pub job_time_zone: Tz,
}

/// Parses a duration from 1 ms to 20 days, which every backend can hold as a lease.
pub fn a_wait(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text.trim())?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(20 * 86_400);
    anyhow::ensure!(allowed.contains(&duration), "it must be between 1ms and 20days");
    Ok(duration)
}
