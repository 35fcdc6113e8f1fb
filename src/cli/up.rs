//! `boxoffice up`

use std::{
    io::{IsTerminal, Write},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use clap::builder::BoolishValueParser;

use super::{
    instance_count, runnable_strategies,
    serve::{Listen, resolve},
    signals::stop_signal,
    strategies::served_by,
};
use crate::{
    http::{self, Tokens},
    lab::{
        cluster::{Cluster, Plan},
        web::{Class, Fleet, Site},
        words::counted,
    },
    strategy::DEFAULT,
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
    /// Use a Citus coordinator and two workers. The extension must be installed
    #[arg(long, env = "BOXOFFICE_CITUS", conflicts_with = "data_dir", value_parser = BoolishValueParser::new())]
    citus: bool,
    /// Start nothing, and attach to these `serve --lab` instances. Each address of a host name is
    /// one instance
    // Not BOXOFFICE_URL: one that is set for `load` must not change what `up` does.
    #[arg(long, env = "BOXOFFICE_UP_URL", num_args = 1.., value_delimiter = ',', conflicts_with_all = ["instances", "data_dir", "citus"])]
    url: Vec<String>,
    /// Print a link for a class, with its QR code, and serve it here [0.0.0.0:8081 if no address
    /// is given]. Students can watch races, and use Step, Failures and the Shop
    #[arg(long, env = "BOXOFFICE_STUDENTS", value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "0.0.0.0:8081", value_parser = resolve)]
    students: Option<SocketAddr>,
    /// Where students reach that address, if not at this machine's first network
    #[arg(long, env = "BOXOFFICE_STUDENT_URL", value_name = "URL", requires = "students")]
    student_url: Option<url::Url>,
    /// The key in the student link, so that the link outlasts a restart [default: a random one]
    #[arg(
        long,
        env = "BOXOFFICE_STUDENT_KEY",
        hide_env_values = true,
        value_name = "KEY",
        requires = "students"
    )]
    student_key: Option<String>,
    #[command(flatten)]
    tokens: Tokens,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listener = http::bind(args.listen.address, &args.tokens)?;
    let open =
        |address| Class::open(address, args.student_url.clone(), args.student_key.as_deref());
    let class = args.students.map(open).transpose()?;
    let mut stop = std::pin::pin!(stop_signal()?);
    let fleet = tokio::select! {
        fleet = fleet(&args) => fleet?,
        () = &mut stop => return Ok(ExitCode::SUCCESS),
    };
    let invitation = class.as_ref().map(invitation).unwrap_or_default();
    let welcome = welcome(&args, listener.local_addr()?, fleet.instances().len(), &invitation);
    // A reader that has gone, such as `head`, is no reason to stop serving.
    writeln!(std::io::stdout(), "{welcome}").ok();
    Site::serve(fleet, listener, class, stop).await;
    Ok(ExitCode::SUCCESS)
}

async fn fleet(args: &Args) -> anyhow::Result<Fleet> {
    let (data_dir, tokens) = (args.data_dir.clone(), args.tokens.clone());
    if tokens.any_set() && tokens.admin().is_none() {
        eprintln!("The page and new events need BOXOFFICE_ADMIN_TOKEN, which is not set.");
    }
    if !args.url.is_empty() {
        return Fleet::attach(args.url.clone(), tokens).await;
    }
    let strategies = if args.citus { vec![DEFAULT] } else { runnable_strategies()? };
    let plan = Plan::new(std::env::current_exe()?, args.instances).serving(&strategies);
    eprintln!("Starting the servers and {}.", counted(args.instances, "instance"));
    let cluster =
        Cluster::start(Plan { data_dir, tokens, optional: true, citus: args.citus, ..plan })
            .await?;
    served_by(&cluster, strategies);
    Fleet::launched(cluster).await
}

fn invitation(class: &Class) -> String {
    // Black on white, whatever the terminal's own colours.
    let (ink, reset) =
        if std::io::stdout().is_terminal() { ("\x1b[30;107m", "\x1b[0m") } else { ("", "") };
    let code: String =
        class.code_as_text().lines().map(|line| format!("{ink}{line}{reset}\n")).collect();
    format!("The student link is {}\n\n{code}\n", class.link)
}

/// The address, and commands that work as pasted. A token is named by its variable, never shown.
fn welcome(args: &Args, mut address: SocketAddr, instances: usize, invitation: &str) -> String {
    if address.ip().is_unspecified() {
        let is_v4 = address.is_ipv4();
        address.set_ip(if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let (authorization, shell) = match args.tokens.any_set() {
        true => (
            r#" -H "Authorization: Bearer $BOXOFFICE_ADMIN_TOKEN""#,
            "a terminal where BOXOFFICE_ADMIN_TOKEN is set",
        ),
        false => ("", "another terminal"),
    };
    let ending = match &args.data_dir {
        Some(folder) => format!("Ctrl-C stops everything. The sales stay in {}.", folder.display()),
        None if args.url.is_empty() => "Ctrl-C stops everything, and discards the sales.".into(),
        None => "Ctrl-C stops the page. The instances keep running.".into(),
    };
    let (url, instances) = (format!("http://{address}"), counted(instances, "instance"));
    let curl = |path: &str| format!(r#"curl -sS -w '\n' "{url}{path}"{authorization}"#);
    let post =
        |path, body| format!("{} -H 'Content-Type: application/json' -d '{body}'", curl(path));
    let create = post("/events", r#"{"name": "Spring concert", "capacity": 100}"#);
    let buy = post("/events/$EVENT/purchases", r#"{"buyer": "me", "quantity": 2}"#);
    let audit = curl("/events/$EVENT/audit");
    format!(
        r#"boxoffice is up at {url} with {instances}.
Open that address to watch a race, or add /docs for the API.

To create an event, buy two tickets and check the books, paste this into {shell}:

  EVENT=$({create} | cut -d '"' -f 4)
  {buy}
  {audit}

{invitation}{ending}"#
    )
}
