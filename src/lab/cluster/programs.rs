//! Finding the servers' programs, and saying how to get those that are missing.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::backends::Server;

/// Debian, Red Hat and Homebrew keep Postgres off the PATH, in folders named by version.
const POSTGRES_HOMES: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
];

/// Class paths, for Debian and Homebrew.
const ZOOKEEPER_HOMES: [&str; 3] = [
    "/usr/share/java/zookeeper.jar",
    "/opt/homebrew/opt/zookeeper/libexec/*",
    "/usr/local/opt/zookeeper/libexec/*",
];

fn remedy(what: &str, debian: &str, homebrew: &str) -> String {
    format!("{what} is not installed: run `apt-get install {debian}` or `brew install {homebrew}`")
}

/// A program from the folder that holds the Postgres server.
pub fn postgres_program(name: &str) -> anyhow::Result<PathBuf> {
    let versioned = POSTGRES_HOMES.iter().flat_map(|(parent, prefix)| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
    });
    let newest = versioned
        .map(|entry| entry.path().join("bin/postgres"))
        .filter(|server| server.exists())
        .max();
    let server =
        which::which("postgres").ok().and_then(|server| server.canonicalize().ok()).or(newest);
    let program =
        server.map(|server| server.with_file_name(name)).filter(|program| program.exists());
    program.with_context(|| remedy(&format!("Postgres ({name})"), "postgresql", "postgresql@17"))
}

pub(super) fn redis() -> anyhow::Result<PathBuf> {
    let found = which::which("redis-server").or_else(|_| which::which("valkey-server"));
    found.ok().with_context(|| remedy("Redis", "redis-server", "redis"))
}

/// Java, and ZooKeeper's class path.
pub(super) fn zookeeper() -> anyhow::Result<(PathBuf, String)> {
    let chosen = env::var("BOXOFFICE_ZOOKEEPER_CLASSPATH").ok();
    let homes = chosen.as_deref().map_or(ZOOKEEPER_HOMES.to_vec(), |chosen| vec![chosen]);
    let exists = |class_path: &&str| {
        class_path.split(':').any(|part| Path::new(part.trim_end_matches('*')).exists())
    };
    let java = which::which("/opt/homebrew/opt/openjdk/bin/java").or_else(|_| which::which("java"));
    let found = java.ok().zip(homes.into_iter().find(exists).map(String::from));
    found.with_context(|| remedy("ZooKeeper", "zookeeper", "zookeeper"))
}

/// How to get the server, if it is not installed.
pub fn missing(server: Server) -> Option<String> {
    let error = match server {
        Server::Postgres => postgres_program("initdb").err(),
        Server::Redis | Server::Redlock => redis().err(),
        Server::ZooKeeper => zookeeper().err(),
    };
    error.map(|error| error.to_string())
}
