//! A sustained sale through storms of faults, and its audit.
//!
//! Every strategy sells its own event on the same cluster at once, so each meets every fault.
//! After each storm everything is healed, more tickets are released, and the time until each
//! strategy sells again is measured.

mod faults;
mod replication;
mod victims;

use std::time::Duration;

use anyhow::Context;
use futures_util::future::{join_all, try_join_all};
use indicatif::ProgressBar;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use self::victims::{Storm, Tally, Victims};
use super::{
    cluster::Plan,
    load::{FlashSale, Goods, Profile, Row},
};
use crate::strategy::{DEFAULT, Strategy};

/// A strategy that has not sold for this long after a storm has broken its promise.
const NEVER_RESUMED: Duration = Duration::from_secs(20);
/// Shorter than the longest faults, so that buyers also give up on requests and send them again.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than a storm, all through which a server may be unusable.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub struct ChaosRow {
    #[serde(flatten)]
    pub row: Row,
    pub faults: u64,
    pub faults_by_kind: Tally,
    /// From the healing of a storm to the next sale. Not measured for an unsafe strategy.
    pub slowest_resume_seconds: Option<f64>,
    pub seed: u64,
}

pub struct Trial {
    pub length: Length,
    /// With a synchronous standby, a pooler and a ZooKeeper ensemble.
    pub replicated: bool,
    pub seed: u64,
}

/// Storms keep starting until this is reached.
#[derive(Clone, Copy)]
pub enum Length {
    Seconds(u64),
    Faults(u64),
}

/// Counted tickets under each strategy, and then what only the engine sells.
fn workloads(strategies: &[&'static Strategy], seed: u64) -> Vec<(&'static Strategy, Profile)> {
    let counted = Profile {
        tickets: 100,
        buyers: 10_000_000,
        connections: 6,
        rate: Some(60),
        max_quantity: 3,
        max_per_buyer: Some(4),
        hold_seconds: 2,
        double_click: 0.2,
        hold: 0.5,
        extend: 0.2,
        confirm: 0.6,
        pay_late: 0.6,
        refund: 0.2,
        cancel: 0.3,
        only_if: 0.3,
        seed,
        ..Profile::default()
    };
    let engine = |goods| (DEFAULT, Profile { goods, waitlist: 0.2, ..counted.clone() });
    let is_engine = |strategy: &Strategy| strategy.name == DEFAULT.name;
    let each = strategies.iter().map(|&strategy| match is_engine(strategy) {
        true => engine(Goods::Counted),
        false => (strategy, counted.clone()),
    });
    let has_engine = strategies.iter().any(|strategy| is_engine(strategy));
    each.chain([Goods::Seats, Goods::Baskets].map(engine).into_iter().filter(|_| has_engine))
        .collect()
}

pub async fn run(
    plan: Plan,
    strategies: &[&'static Strategy],
    trial: &Trial,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<ChaosRow>> {
    let Trial { length, replicated, seed } = *trial;
    let mut victims = Victims::start(plan.serving(strategies), replicated).await?;
    let instances = victims.cluster.apis()?;
    let mut sales = Vec::new();
    for (strategy, profile) in workloads(strategies, seed) {
        let sale = FlashSale::prepare(&instances, strategy, &profile).await?;
        sales.push(FlashSale { request_timeout: REQUEST_TIMEOUT, patience: PATIENCE, ..sale });
    }

    let storms = async {
        let (mut random, started) = (StdRng::seed_from_u64(seed), Instant::now());
        let (mut tally, mut slowest) = (Tally::new(), vec![Duration::ZERO; sales.len()]);
        let (storm, goal, mut reached) = match length {
            Length::Seconds(seconds) => (Storm::USUAL, seconds, 0),
            Length::Faults(faults) => (Storm::DENSE, faults, 0),
        };
        progress.set_length(goal);
        // A fault would end the run if it struck while a crowd was still connecting.
        while !sales.iter().all(FlashSale::has_begun) {
            sleep(Duration::from_millis(10)).await;
        }
        // More storms would only delay the news of a strategy that has stopped for good.
        while reached < goal && slowest.iter().all(|took| *took < NEVER_RESUMED) {
            victims.weather(&storm, &mut random, &mut tally).await?;
            // Some releases last through the next storm, and some sell out in it.
            let tickets = random.random_range(30..150);
            let resumed =
                join_all(sales.iter().map(|sale| release_and_wait_for_a_sale(sale, tickets))).await;
            tracing::debug!(faults = tally.values().sum::<u64>(), ?resumed, "a storm is over");
            slowest
                .iter_mut()
                .zip(resumed)
                .for_each(|(slowest, took)| *slowest = took.max(*slowest));
            reached = match length {
                Length::Seconds(_) => started.elapsed().as_secs(),
                Length::Faults(_) => tally.values().sum(),
            };
            progress.set_position(reached);
        }
        sales.iter().for_each(|sale| sale.stop.cancel());
        anyhow::Ok((tally, slowest))
    };
    let ((tally, slowest), mut histories) =
        tokio::try_join!(storms, try_join_all(sales.iter().map(FlashSale::release_buyers)))?;

    // These sales have no other end than being stopped.
    histories.iter_mut().for_each(|history| history.stopped = false);
    let mut rows = Vec::new();
    for ((sale, history), slowest) in sales.iter().zip(&histories).zip(slowest) {
        let settled = timeout(NEVER_RESUMED, wait_for_holds_to_expire(sale)).await.is_ok();
        let mut row = sale.audit(history).await.context("cannot audit after the faults")?;
        if sale.strategy.is_safe() && (slowest >= NEVER_RESUMED || !settled) {
            row.as_promised = false;
            row.why = format!("Selling or expiry had not resumed {NEVER_RESUMED:?} after healing.");
        }
        let slowest_resume_seconds = sale.strategy.is_safe().then_some(slowest.as_secs_f64());
        rows.push(ChaosRow {
            row,
            faults: tally.values().sum(),
            faults_by_kind: tally.clone(),
            slowest_resume_seconds,
            seed,
        });
    }
    Ok(rows)
}

/// How long it takes until a request sent from now on has placed an order.
async fn release_and_wait_for_a_sale(sale: &FlashSale, tickets: u32) -> Duration {
    let healed = Instant::now();
    let resume = async {
        sale.raise_capacity(tickets).await;
        while sale.strategy.is_safe() && *sale.latest_sale.lock() < Some(healed) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(NEVER_RESUMED, resume).await.ok();
    healed.elapsed()
}

async fn wait_for_holds_to_expire(sale: &FlashSale) {
    while !sale.instances[0].event(sale.events[0].id).await.is_ok_and(|event| event.held == 0) {
        sleep(Duration::from_millis(100)).await;
    }
}
