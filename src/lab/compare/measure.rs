//! Measuring each strategy under one set of conditions.

use std::time::Duration;

use serde::Serialize;

use super::conditions::Conditions;
use crate::{
    domain::Verdict,
    lab::{
        cluster::{Cluster, Plan},
        distance::{Distance, apis},
        load::{FlashSale, Profile},
    },
    strategy::Strategy,
};

/// A buyer who waits long is part of the result, and is not to be turned away.
const DEADLINE: Duration = Duration::from_secs(600);
/// Enough that warming up does not take as long as the queue for one event would.
const WARM_UP_EVENTS: u32 = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub strategy: &'static str,
    #[serde(flatten)]
    pub conditions: Conditions,
    pub sales_per_second: f64,
    pub p99_ms: f64,
    pub retries_per_sale: f64,
    pub verdict: Verdict,
    pub as_promised: bool,
    pub why: String,
    /// The strategy has no gap between its read and its write, so it did the other work first.
    pub work_first: bool,
    /// Requests that got a 5xx or no answer, and were sent again.
    pub failed_requests: u64,
    /// Whether it sold correctly, and not by luck. Only then can it win.
    #[serde(skip)]
    pub is_sound: bool,
}

/// Starts instances for these conditions on the cluster's servers, and reports on each strategy
/// as soon as it has sold for `length` and been audited.
pub async fn measure(
    cluster: &Cluster,
    conditions: Conditions,
    strategies: &[&'static Strategy],
    length: Duration,
    mut report: impl FnMut(Measurement),
) -> anyhow::Result<()> {
    let Conditions { contenders, events, instances, latency_ms, work_ms } = conditions;
    let mut plan = Plan { instances: instances as usize, ..cluster.plan.clone() };
    plan.flags.push(format!("--sale-connections={}", contenders.div_ceil(instances)));
    plan.flags.push(format!("--deadline={}s", DEADLINE.as_secs()));
    plan.flags.extend((work_ms > 0.0).then(|| format!("--work={:.0}us", work_ms * 1e3)));
    let mut distance = Distance::new(Duration::from_secs_f64(latency_ms / 1e3));
    let running = distance.start_instances(cluster, &plan).await?;
    let apis = apis(&running)?;

    let profile = Profile { connections: contenders, events, ..Profile::endless(length) };
    // Opens the connections, and prepares the statements on each.
    let warm_up = Profile { buyers: contenders * 2, events: WARM_UP_EVENTS, ..profile.clone() };
    for strategy in strategies {
        let prepare = async |profile| {
            let sale = FlashSale::prepare(&apis, strategy, profile).await?;
            anyhow::Ok(FlashSale { request_timeout: DEADLINE, ..sale })
        };
        prepare(&warm_up).await?.release_buyers().await?;
        let row = prepare(&profile).await?.run().await?;
        report(Measurement {
            strategy: strategy.name,
            conditions,
            sales_per_second: row.sales_per_second,
            p99_ms: row.p99_ms,
            retries_per_sale: row.retries as f64 / row.findings.sold.max(1) as f64,
            verdict: row.verdict,
            as_promised: row.as_promised,
            work_first: work_ms > 0.0 && !strategy.has_gap,
            failed_requests: row.failed_requests,
            is_sound: row.verdict == Verdict::Correct && strategy.safety.promises_exact(apis.len()),
            why: row.why,
        });
    }
    Ok(())
}
