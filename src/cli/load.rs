//! `boxoffice load`

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;

use super::{
    exit_code, interrupted,
    output::{Output, progress_bar},
    report::Report,
    strategies::Strategies,
    unless_interrupted,
};
use crate::{
    http::{Problem, StrategyInfo},
    lab::{
        api::Api,
        cluster::Cluster,
        load::{FlashSale, Profile},
        table,
        words::counted,
    },
    strategy::{self, Strategy},
};

const EXAMPLE: &str = "\
Example, with `boxoffice up` running:
  boxoffice load --url http://127.0.0.1:8080 --strategy none row-lock batch

The events that it creates stay in the instances' database.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The instances, or a balancer in front of them
    #[arg(long, env = "BOXOFFICE_URL", required = true, num_args = 1.., value_delimiter = ',')]
    url: Vec<String>,
    #[command(flatten)]
    token: AdminToken,
    #[command(flatten)]
    strategies: Strategies,
    /// A TOML file with the shape of the test. The four flags below override it
    #[arg(long, env = "BOXOFFICE_PROFILE", value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Tickets for each event [default: 100]
    #[arg(long, env = "BOXOFFICE_TICKETS", value_name = "N")]
    tickets: Option<u32>,
    /// Buyers in all [default: 2000]
    #[arg(long, env = "BOXOFFICE_BUYERS", value_name = "N")]
    buyers: Option<u32>,
    /// Connections over all instances [default: 128]
    #[arg(long, env = "BOXOFFICE_CONNECTIONS", value_name = "N")]
    connections: Option<u32>,
    /// Buyers per second [default: as fast as they are answered]
    #[arg(long, env = "BOXOFFICE_RATE", value_name = "N")]
    rate: Option<u32>,
    #[command(flatten)]
    results: Results,
}

#[derive(clap::Args)]
pub struct AdminToken {
    /// The instances' admin token, if they have one
    #[arg(
        long,
        alias = "token",
        env = "BOXOFFICE_ADMIN_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    admin_token: Option<String>,
}

impl AdminToken {
    pub fn api(&self, url: &str) -> anyhow::Result<Api> {
        Api::new(url, self.admin_token.as_deref().map(str::trim).filter(|token| !token.is_empty()))
    }

    /// The API's own advice is about a header, which the user of a command does not write.
    pub fn advise(error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(Problem { status: 401 | 403, .. }) => {
                error.context("set BOXOFFICE_ADMIN_TOKEN to the instances' admin token")
            }
            _ => error,
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let from_file = args.profile.as_deref().map(Profile::read).transpose()?.unwrap_or_default();
    let profile = Profile {
        tickets: args.tickets.unwrap_or(from_file.tickets),
        buyers: args.buyers.unwrap_or(from_file.buyers),
        connections: args.connections.unwrap_or(from_file.connections),
        rate: args.rate.or(from_file.rate),
        ..from_file
    };
    profile.validate()?;
    args.results.report.check()?;

    let instances: Vec<Api> =
        args.url.iter().map(|url| args.token.api(url)).collect::<Result<_, _>>()?;
    let mut strategies = args.strategies.or(|| {
        let suited: Vec<_> = strategy::ALL.iter().copied().filter(|it| profile.suits(it)).collect();
        if let [only] = suited[..] {
            eprintln!("Only `{}` can run this profile.", only.name);
        }
        Ok(suited)
    })?;
    for instance in &instances {
        let offers: Vec<StrategyInfo> =
            instance.get("/strategies").await.context("--url must lead to a running instance")?;
        for StrategyInfo { name, reason, .. } in offers.iter().filter(|offer| !offer.available) {
            let Some(index) = strategies.iter().position(|strategy| strategy.name == name) else {
                continue;
            };
            let why = reason.as_deref().unwrap_or(name).trim_start_matches("strategy: ");
            anyhow::ensure!(args.strategies.named.is_empty(), "{}: {why}", instance.url());
            eprintln!("Left out for {}: {why}.", instance.url());
            strategies.remove(index);
        }
    }
    let sales: Vec<_> = strategies.into_iter().map(|strategy| (strategy, &instances[..])).collect();
    args.results.run_and_show(&sales, &profile, None).await
}

/// Where the results of flash sales go.
#[derive(clap::Args)]
pub struct Results {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub report: Report,
}

impl Results {
    pub async fn run_and_show(
        &self,
        sales: &[(&'static Strategy, &[Api])],
        profile: &Profile,
        cluster: Option<&Cluster>,
    ) -> anyhow::Result<ExitCode> {
        let tickets = u64::from(profile.tickets) * u64::from(profile.events);
        eprintln!(
            "Sending {}{} after {}, under each strategy.",
            if profile.duration.is_some() { "up to " } else { "" },
            counted(profile.buyers as usize, "buyer"),
            counted(tickets as usize, "ticket")
        );
        let mut rows = Vec::new();
        let ran = unless_interrupted(async {
            for (strategy, instances) in sales {
                let sale = FlashSale::prepare(instances, strategy, profile)
                    .await
                    .map_err(AdminToken::advise)
                    .context("cannot create the event")?;
                let sale = FlashSale { progress: progress_bar(strategy.name)?, ..sale };
                rows.push(sale.run().await?);
            }
            Ok(())
        })
        .await;
        if !rows.is_empty() {
            self.output.print(&rows, || table::flash_sales(&rows))?;
            self.report.flash_sales(&rows, cluster).await?;
        }
        Ok(ran?.map_or(interrupted(), |()| exit_code(rows.iter().all(|row| row.as_promised))))
    }
}
