//! A sustained sale through storms of faults, and its audit.
//!
//! Every strategy sells its own event on the same cluster at once, so each meets every fault.
//! After each storm everything is healed, more tickets are released, and the time until each
//! strategy sells again is measured.

mod faults;

use std::time::Duration;

use anyhow::Context;
use futures_util::future::{join_all, try_join_all};
use hyper::Method;
use indicatif::ProgressBar;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use self::faults::{Tally, Victims};
use super::{
    cluster::Plan,
    load::{FlashSale, Profile, Row},
};
use crate::strategy::Strategy;

/// A strategy that has not sold for this long after a storm has broken its promise.
const NEVER_RESUMED: Duration = Duration::from_secs(20);
/// Shorter than the longest faults, so that buyers also give up on requests and send them again.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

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

pub async fn run(
    plan: Plan,
    strategies: &[&'static Strategy],
    length: Duration,
    seed: u64,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<ChaosRow>> {
    let mut victims = Victims::start(plan.serving(strategies)).await?;
    let instances = victims.cluster.apis()?;
    let profile = Profile {
        tickets: 100,
        buyers: 10_000_000,
        connections: 6,
        rate: Some(100),
        max_quantity: 2,
        max_per_buyer: Some(2),
        hold_seconds: 2,
        double_click: 0.2,
        hold: 0.5,
        confirm: 0.6,
        cancel: 0.25,
        seed,
        ..Profile::default()
    };
    let mut sales = Vec::new();
    for strategy in strategies {
        sales.push(FlashSale {
            request_timeout: REQUEST_TIMEOUT,
            ..FlashSale::prepare(&instances, strategy, &profile).await?
        });
    }

    let storms = async {
        let (mut random, started) = (StdRng::seed_from_u64(seed), Instant::now());
        let (mut tally, mut slowest) = (Tally::new(), vec![Duration::ZERO; sales.len()]);
        progress.set_length(length.as_secs());
        // A fault would end the run if it struck while a crowd was still connecting.
        while !sales.iter().all(FlashSale::has_begun) {
            sleep(Duration::from_millis(10)).await;
        }
        while started.elapsed() < length {
            victims.storm(&mut random, &mut tally).await?;
            // Some releases last through the next storm, and some sell out in it.
            let tickets = random.random_range(30..150);
            let resumed =
                join_all(sales.iter().map(|sale| release_and_wait_for_a_sale(sale, tickets))).await;
            slowest
                .iter_mut()
                .zip(resumed)
                .for_each(|(slowest, took)| *slowest = took.max(*slowest));
            progress.set_position(started.elapsed().as_secs());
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
async fn release_and_wait_for_a_sale(sale: &FlashSale, tickets: i64) -> Duration {
    let (api, id, healed) = (&sale.instances[0], sale.events[0].id, Instant::now());

    let release = || async {
        let change = json!({"capacity": api.event(id).await?.capacity + tickets});
        let reply = api.call(Method::PATCH, &format!("/events/{id}"), Some(&change)).await?;
        anyhow::ensure!(!reply.status.is_server_error());
        Ok(())
    };
    let resume = async {
        while release().await.is_err() {
            sleep(Duration::from_millis(20)).await;
        }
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
