//! `boxoffice load`

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;

use super::{
    exit_code,
    output::{Output, progress_bar},
    report::Report,
};
use crate::{
    http::StrategyInfo,
    lab::{
        api::Api,
        cluster::Cluster,
        load::{FlashSale, Profile},
        table,
    },
    strategy::{self, Strategy},
};

#[derive(clap::Args)]
pub struct Args {
    /// The instances, or a balancer in front of them
    #[arg(long, env = "BOXOFFICE_URL", required = true, num_args = 1.., value_delimiter = ',')]
    url: Vec<String>,
    #[command(flatten)]
    token: AdminToken,
    /// The strategies to test [default: all that the instances offer]
    #[arg(long, env = "BOXOFFICE_STRATEGY", num_args = 1.., value_delimiter = ',', value_name = "NAME", value_parser = strategy::find)]
    strategy: Vec<&'static Strategy>,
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
    /// Buyers per second [default: all are released together]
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
    let mut strategies =
        if args.strategy.is_empty() { strategy::ALL.to_vec() } else { args.strategy.clone() };
    for instance in &instances {
        let offers: Vec<StrategyInfo> =
            instance.get("/strategies").await.context("--url must lead to a running instance")?;
        for StrategyInfo { name, reason, .. } in offers.iter().filter(|offer| !offer.available) {
            if args.strategy.iter().any(|asked| asked.name == name) {
                anyhow::bail!("{}: {}", instance.url(), reason.as_deref().unwrap_or(name));
            }
            strategies.retain(|strategy| strategy.name != name);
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
        let mut rows = Vec::new();
        for (strategy, instances) in sales {
            let sale = FlashSale::prepare(instances, strategy, profile)
                .await
                .context("cannot create the event")?;
            rows.push(FlashSale { progress: progress_bar(strategy.name)?, ..sale }.run().await?);
        }
        self.output.print(&rows, || table::flash_sales(&rows))?;
        self.report.flash_sales(&rows, cluster).await?;
        Ok(exit_code(rows.iter().all(|row| row.as_promised)))
    }
}
