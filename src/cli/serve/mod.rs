//! `boxoffice serve`

mod instance;
mod settings;

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Context;

pub use settings::a_wait;

use super::signals::stop_signal;
use crate::{http, lab::scenario};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    settings: settings::Settings,
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to serve. Any but loopback needs a token
    #[arg(long = "listen", env = "BOXOFFICE_LISTEN", default_value = "127.0.0.1:8080", value_parser = resolve)]
    pub address: SocketAddr,
}

pub fn resolve(text: &str) -> anyhow::Result<SocketAddr> {
    let addresses = std::net::ToSocketAddrs::to_socket_addrs(text.trim()).ok();
    addresses.and_then(Iterator::min).context("it must look like 127.0.0.1:8080")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listener = http::bind(args.listen.address, &args.settings.tokens)?;
    instance::run(args.settings, listener, scenario::find_seller, stop_signal()?).await?;
    Ok(ExitCode::SUCCESS)
}
