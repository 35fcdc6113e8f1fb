//! One instance, put together: its backends, its jobs and its HTTP server.

use std::{num::NonZeroU16, time::Duration};

use anyhow::Context;
use axum::http::HeaderValue;
use croner::Cron;
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::settings::Settings;
use crate::{
    http::{self, App, Feeds, Front, stepping::SteppedBuyers},
    jobs::{Job, Schedule, Scheduler},
    shop::{Backends, Shop},
    store,
    strategy::{Limits, Sales, SellFn},
};

const JOB_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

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
