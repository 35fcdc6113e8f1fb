//! Starting Redis and instances of the service.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;
use uuid::Uuid;

use super::{
    home::Home,
    plan::Plan,
    process::{Process, Recipe, clean_command},
    programs,
};
use crate::{
    lab::api::Api,
    lock::RedisLink,
    shop::{Addresses, Server},
};

impl Process {
    /// A Redis that keeps nothing on disk. `settings` are further lines for its configuration.
    pub async fn redis(settings: &str) -> anyhow::Result<Self> {
        let (home, program, password) = (Home::new()?, programs::redis()?, Uuid::new_v4().simple());
        let (folder, port) = (home.folder.path().to_owned(), home.port);
        let config =
            format!("bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave \"\"\n{settings}\n");
        fs::write(folder.join("redis.conf"), config)?;
        let recipe = Recipe {
            name: "Redis".into(),
            url: format!("redis://:{password}@127.0.0.1:{port}"),
            command: Box::new(move || {
                let mut command = clean_command(&program);
                command.current_dir(&folder).arg("./redis.conf");
                Ok(command)
            }),
            answers: |url| {
                Box::pin(async move {
                    let Ok(link) = RedisLink::new(&url) else { return false };
                    link.command::<()>(&redis::cmd("PING")).await.is_ok()
                })
            },
            crash: Signal::SIGKILL,
            stop: Signal::SIGKILL,
        };
        Self::launch(home, recipe).await
    }

    /// `boxoffice serve` on these servers, with the plan's program, flags and tokens.
    pub async fn instance(plan: &Plan, name: &str, addresses: &Addresses) -> anyhow::Result<Self> {
        let home = Home::new()?;
        let listen = format!("127.0.0.1:{}", home.port);
        let (plan, addresses, instance) = (plan.clone(), addresses.clone(), name.to_owned());
        let recipe = Recipe {
            name: name.into(),
            url: format!("http://{listen}"),
            command: Box::new(move || {
                let mut command = clean_command(&plan.binary);
                command
                    .args(["serve", "--listen", &listen, "--instance", &instance])
                    .args(&plan.flags);
                let servers = [Server::Postgres, Server::Redis, Server::Redlock, Server::ZooKeeper];
                command.envs(
                    servers
                        .iter()
                        .filter_map(|server| Some((server.variable(), addresses.get(*server)?))),
                );
                command.envs(plan.tokens.admin().map(|token| ("BOXOFFICE_ADMIN_TOKEN", token)));
                command.envs(plan.tokens.sales().map(|token| ("BOXOFFICE_SALES_TOKEN", token)));
                Ok(command)
            }),
            answers: |url| {
                Box::pin(async move {
                    let Ok(api) = Api::new(&url, None) else { return false };
                    api.get::<Value>("/readyz").await.is_ok()
                })
            },
            crash: Signal::SIGKILL,
            stop: Signal::SIGKILL,
        };
        Self::launch(home, recipe).await
    }
}
