//! `boxoffice up`

use std::{path::PathBuf, process::ExitCode, time::Duration};

use super::{instance_count, runnable_strategies, serve::Listen, stop_signal};
use crate::{
    http::{self, Front, Tokens},
    lab::{
        cluster::{Cluster, Plan},
        web::balancer,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// How many instances to start
    #[arg(long, env = "BOXOFFICE_INSTANCES", default_value = "3", value_name = "N", value_parser = instance_count())]
    instances: usize,
    #[command(flatten)]
    listen: Listen,
    /// Keep Postgres's data here, so that sales survive a restart
    #[arg(long, env = "BOXOFFICE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    tokens: Tokens,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listener = http::bind(args.listen.address, &args.tokens)?;
    let mut stop = std::pin::pin!(stop_signal()?);
    let plan = Plan::new(std::env::current_exe()?, args.instances).serving(&runnable_strategies()?);
    let plan = Plan { data_dir: args.data_dir, tokens: args.tokens.clone(), ..plan };
    let cluster = tokio::select! {
        cluster = Cluster::start(plan) => cluster?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };

    let front = Front {
        router: balancer::router(cluster.apis()?),
        local_only: !args.tokens.any_set(),
        max_connections: 4096,
        client_timeout: Duration::from_secs(30),
    };
    println!("http://{}", listener.local_addr()?);
    front.serve(listener, stop).await;
    Ok(ExitCode::SUCCESS)
}
