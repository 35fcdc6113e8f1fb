//! Finding the servers' programs, and saying how to get those that are missing.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::shop::Server;

/// Debian, Red Hat and Homebrew keep Postgres off the PATH, in folders named by version.
const POSTGRES_HOMES: [(&str, &str); 4] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
];

const DEBIAN_ZOOKEEPER: &str = "/usr/share/java/zookeeper.jar";
/// Where Homebrew lives, unless `HOMEBREW_PREFIX` says otherwise.
const HOMEBREW: [&str; 3] = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];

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

pub(super) fn pgbouncer() -> anyhow::Result<PathBuf> {
    let found = which::which("pgbouncer").or_else(|_| which::which("/usr/sbin/pgbouncer"));
    found.ok().with_context(|| remedy("PgBouncer", "pgbouncer", "pgbouncer"))
}

/// Java, and ZooKeeper's class path.
pub(super) fn zookeeper() -> anyhow::Result<(PathBuf, String)> {
    let chosen = env::var("BOXOFFICE_ZOOKEEPER_CLASSPATH").ok().filter(|path| !path.is_empty());
    let homebrew =
        || in_homebrew("opt/zookeeper/libexec").map(|jars| format!("{}/*", jars.display()));
    let class_path = chosen.or_else(homebrew).unwrap_or(DEBIAN_ZOOKEEPER.into());
    let mut parts = Vec::new();
    for part in class_path.split(':').filter(|part| !part.is_empty()) {
        // The server runs in a folder of its own.
        let part = std::path::absolute(part)?.display().to_string();
        // Depending on the version, the jars are in the folder, in its `lib`, or in both.
        let lib = part.strip_suffix('*').map(|folder| format!("{folder}lib/*"));
        parts.extend([part].into_iter().chain(lib));
    }
    parts.retain(|part| Path::new(part.trim_end_matches('*')).exists());
    // Homebrew keeps its Java off the PATH, where macOS has one that only says how to get Java.
    let java = in_homebrew("opt/openjdk/bin/java").or_else(|| which::which("java").ok());
    let found = java.filter(|_| !parts.is_empty()).map(|java| (java, parts.join(":")));
    found.with_context(|| remedy("ZooKeeper", "zookeeper", "zookeeper"))
}

fn in_homebrew(path: &str) -> Option<PathBuf> {
    let prefixes = env::var("HOMEBREW_PREFIX").into_iter().chain(HOMEBREW.map(String::from));
    prefixes.map(|prefix| Path::new(&prefix).join(path)).find(|path| path.exists())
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
