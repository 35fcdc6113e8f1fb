//! The speed figures: each workload as a multiple of what Postgres itself does with one commit per
//! sale, measured in the same run. Every workload ends in the audit.

mod baseline;

use std::time::Duration;

use indicatif::ProgressBar;
use serde::Serialize;

use super::{
    cluster::{Cluster, Plan},
    load::{FlashSale, Profile, Row},
};
use crate::strategy::{DEFAULT, Strategy};

pub const INSTANCES: usize = 3;

pub struct Workload {
    pub name: &'static str,
    pub strategy: &'static Strategy,
    instances: usize,
    profile: Profile,
}

#[derive(Serialize)]
pub struct Figure {
    pub workload: &'static str,
    /// Sales, or refusals when sold out.
    pub per_second: f64,
    pub baseline: f64,
    pub x_baseline: f64,
    #[serde(flatten)]
    pub row: Row,
}

/// One hot event under each strategy, and other shapes of load under the default one.
pub fn workloads(strategies: &[&'static Strategy], length: Duration) -> Vec<Workload> {
    let hot = Profile { connections: 256, max_per_buyer: Some(4), ..Profile::endless(length) };
    let shapes = [
        ("3 instances", INSTANCES, hot.clone()),
        ("2,000 connections", 1, Profile { connections: 2000, ..hot.clone() }),
        ("1 connection", 1, Profile { connections: 1, ..hot.clone() }),
        ("1,000 events", 1, Profile { events: 1000, ..hot.clone() }),
        ("sold out", 1, Profile { tickets: 0, ..hot.clone() }),
        ("holds", 1, Profile { hold: 1.0, confirm: 0.0, ..hot.clone() }),
        ("hold, then confirm", 1, Profile { hold: 1.0, ..hot.clone() }),
    ];
    let mut workloads = Vec::new();
    for &strategy in strategies {
        workloads.push(Workload {
            name: "one hot event",
            strategy,
            instances: 1,
            profile: hot.clone(),
        });
        if strategy.name == DEFAULT.name {
            let shapes = shapes.iter().cloned();
            workloads.extend(shapes.map(|(name, instances, profile)| Workload {
                name,
                strategy,
                instances,
                profile,
            }));
        }
    }
    workloads
}

/// For each workload, the round with the median ratio; or a round that broke a promise, if any did.
pub async fn run(
    plan: Plan,
    workloads: &[Workload],
    rounds: usize,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<Figure>> {
    let strategies: Vec<&Strategy> = workloads.iter().map(|workload| workload.strategy).collect();
    let cluster = Cluster::start(plan.serving(&strategies)).await?;
    let instances = cluster.apis()?;
    progress.set_length((rounds * workloads.len()) as u64);

    let mut figures: Vec<Vec<Figure>> = workloads.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        let baseline = baseline::measure(&cluster.postgres.url).await?;
        for (workload, figures) in workloads.iter().zip(&mut figures) {
            let sale = FlashSale::prepare(
                &instances[..workload.instances],
                workload.strategy,
                &workload.profile,
            )
            .await?;
            let row = sale.run().await?;
            let per_second = row.sales_per_second.max(row.refusals_per_second);
            figures.push(Figure {
                workload: workload.name,
                per_second,
                baseline,
                x_baseline: per_second / baseline,
                row,
            });
            progress.inc(1);
        }
    }
    let pick = |mut rounds: Vec<Figure>| {
        rounds.sort_by(|a, b| a.x_baseline.total_cmp(&b.x_baseline));
        let broken = rounds.iter().position(|figure| !figure.row.as_promised);
        rounds.swap_remove(broken.unwrap_or(rounds.len() / 2))
    };
    Ok(figures.into_iter().map(pick).collect())
}
