//! One instance, put together: its settings, its backends, its jobs and its HTTP server.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    time::Duration,
};

use anyhow::Context;
use axum::http::HeaderValue;
use chrono_tz::Tz;
use clap::builder::BoolishValueParser;
use croner::Cron;
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    backends::{Addresses, Backends, LockKind},
    http::{self, App, Feeds, Front, Tokens, stepping::SteppedBuyers},
    jobs::{Job, Schedule, Scheduler, a_cron},
    store,
    strategy::{Limits, Sales, SellFn, Shop},
};

const JOB_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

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

/// Postgres ends a transaction that has been idle for two seconds.
fn some_work(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text.trim())?;
    anyhow::ensure!(duration <= Duration::from_secs(1), "it must be at most 1s");
    Ok(duration)
}

/// Migrates, serves until `shutdown`, and then finishes the work in flight.
pub async fn run(
    settings: Settings,
    listener: TcpListener,
    find_lab_seller: fn(&str) -> Option<SellFn>,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let address = listener.local_addr()?;
    let instance = match settings.instance.filter(|name| !name.is_empty()) {
        Some(name) => name,
        None => format!("{}:{}", nix::unistd::gethostname()?.display(), address.port()),
    };
    let instance_header =
        HeaderValue::try_from(&instance).context("--instance must not hold control characters")?;
    let mut shutdown = std::pin::pin!(shutdown);
    let backends = tokio::select! {
        opened = Backends::open(&settings.addresses, settings.sale_connections.get().into()) => opened?,
        () = &mut shutdown => return Ok(()), // a migration can take long
    };
    let shop = Shop::new(backends, settings.lab);

    let schedule = |cron: Cron| Schedule { cron, zone: settings.job_time_zone };
    let jobs = vec![
        Job::expire_holds(schedule(settings.expire_holds_schedule)),
        Job::prewarm_stock(schedule(settings.prewarm_stock_schedule)),
    ];
    let locks = shop.backends.job_locks(settings.job_lock).context("--job-lock")?;
    let scheduler = Scheduler { shop: shop.clone(), locks, instance: instance.clone() };
    let (running_jobs, stop_jobs) = (TaskTracker::new(), CancellationToken::new());
    for job in &jobs {
        store::jobs::register(&mut shop.backends.store.control.get().await?, job.name).await?;
        if !settings.no_jobs {
            running_jobs.spawn(scheduler.clone().keep_running(job.clone(), stop_jobs.clone()));
        }
    }

    let pool = settings.sale_connections.get();
    let contenders =
        settings.contenders.map_or(if settings.lab { pool } else { 2 }, NonZeroU16::get);
    let limits = Limits {
        deadline: settings.deadline,
        max_waiting: settings.max_waiting.get(),
        contenders: contenders.min(pool).into(),
        work: settings.work.unwrap_or_default(),
    };
    let stopping = CancellationToken::new();
    let front = Front {
        local_only: !settings.tokens.any_set(),
        max_connections: settings.max_connections.get() as usize,
        client_timeout: settings.client_timeout,
        router: http::router(App {
            feeds: Feeds::new(shop.backends.store.reads.clone(), stopping.clone()),
            sales: Sales::new(shop, limits),
            tokens: settings.tokens,
            instance: instance_header,
            jobs,
            stepped: SteppedBuyers::new(find_lab_seller),
        }),
    };
    tracing::info!(%address, instance, lab = settings.lab, "listening");
    front.serve(listener, shutdown.map(|()| stopping.cancel())).await;

    stop_jobs.cancel();
    running_jobs.close();
    tokio::time::timeout(JOB_DRAIN_TIMEOUT, running_jobs.wait()).await.ok();
    tracing::info!("stopped");
    Ok(())
}
