//! The speed figures: each workload as a multiple of what Postgres itself does with one commit per
//! sale, measured in the same run. Every workload ends in the audit.

mod baseline;

use std::time::Duration;

use indicatif::ProgressBar;
use serde::Serialize;

use super::{
    cluster::{Cluster, Plan},
    distance::{Distance, apis},
    load::{FlashSale, Goods, Profile, Row},
};
use crate::strategy::{DEFAULT, Strategy};

pub const INSTANCES: usize = 3;

pub struct Workload {
    pub name: &'static str,
    pub strategy: &'static Strategy,
    instances: usize,
    /// Whether 1 ms is added to the instances' round trips. The baseline's get none.
    is_far: bool,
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
    let baskets = Profile { goods: Goods::Baskets, max_quantity: 4, ..hot.clone() };
    // Parties of one, so that the largest hall lasts, and nobody is refused.
    let seats = Profile {
        goods: Goods::Seats,
        tickets: 250_000,
        buyers: 250_000,
        pick_seats: 0.0,
        ..hot.clone()
    };
    let shapes = [
        ("3 instances", INSTANCES, false, hot.clone()),
        ("1 ms away", 1, true, hot.clone()),
        ("3 instances, 1 ms away", INSTANCES, true, hot.clone()),
        ("2,000 connections", 1, false, Profile { connections: 2000, ..hot.clone() }),
        ("1 connection", 1, false, Profile { connections: 1, ..hot.clone() }),
        ("1,000 events", 1, false, Profile { events: 1000, ..hot.clone() }),
        ("sold out", 1, false, Profile { tickets: 0, ..hot.clone() }),
        ("holds", 1, false, Profile { hold: 1.0, confirm: 0.0, ..hot.clone() }),
        ("hold, then confirm", 1, false, Profile { hold: 1.0, ..hot.clone() }),
        ("baskets", 1, false, baskets),
        ("seats", 1, false, seats.clone()),
        ("seats, 3 instances, 1 ms away", INSTANCES, true, seats),
    ];
    let of = |&strategy: &&'static Strategy| {
        let others = shapes.iter().filter(move |_| strategy.name == DEFAULT.name).cloned();
        let all = [("one hot event", 1, false, hot.clone())].into_iter().chain(others);
        all.map(move |(name, instances, is_far, profile)| Workload {
            name,
            strategy,
            instances,
            is_far,
            profile,
        })
    };
    strategies.iter().flat_map(of).collect()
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
    let mut distance = Distance::new(Duration::from_millis(1));
    let far_instances = distance.start_instances(&cluster, &cluster.plan).await?;
    let (near, far) = (cluster.apis()?, apis(&far_instances)?);
    progress.set_length((rounds * workloads.len()) as u64);

    let mut figures: Vec<Vec<Figure>> = workloads.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        let baseline = baseline::measure(&cluster.postgres.url).await?;
        for (workload, figures) in workloads.iter().zip(&mut figures) {
            let instances = if workload.is_far { &far } else { &near };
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
