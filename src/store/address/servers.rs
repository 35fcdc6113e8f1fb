//! The servers that an address names, and how to reach each.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context;
use nix::unistd::{Uid, User};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{files, options::Options, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The options that the driver reads by itself, with our defaults. The keepalives end a long wait
/// for a server that has vanished.
const FOR_THE_DRIVER: [(&str, Option<&str>); 10] = [
    ("application_name", Some("boxoffice")),
    ("options", None),
    ("channel_binding", None),
    ("sslnegotiation", None),
    ("connect_timeout", None),
    ("tcp_user_timeout", None),
    ("keepalives", None),
    ("keepalives_idle", Some("15")),
    ("keepalives_interval", Some("5")),
    ("keepalives_retries", Some("3")),
];

pub struct Address {
    servers: Vec<Arc<Server>>,
    /// The one that last took a connection. It is tried first, so a dead one delays us only once.
    current: AtomicUsize,
}

pub struct Server {
    pub config: Config,
    /// What `sslmode` allows if the server turns the first choice down.
    pub second_choice: Option<SslMode>,
    pub tls: MakeRustlsConnect,
    pub connect_timeout: Duration,
}

impl Address {
    pub fn parse(address: &str) -> anyhow::Result<Self> {
        let servers = Options::read(address).and_then(servers).context("DATABASE_URL")?;
        Ok(Self { servers, current: AtomicUsize::new(0) })
    }

    /// In the order in which to try them, each with its place in the address.
    pub fn servers(&self) -> Vec<(usize, &Arc<Server>)> {
        let mut servers: Vec<_> = self.servers.iter().enumerate().collect();
        servers.rotate_left(self.current.load(Relaxed));
        servers
    }

    pub fn prefer(&self, place: usize) {
        self.current.store(place, Relaxed);
    }
}

fn servers(mut options: Options) -> anyhow::Result<Vec<Arc<Server>>> {
    let mut shared = driver_config(&mut options)?;
    let me = || Some(User::from_uid(Uid::effective()).ok()??.name);
    let user = options.take("user").or_else(me).context("it names no user")?;
    let database = options.take("dbname").unwrap_or_else(|| user.clone());
    shared.user(&user).dbname(&database);
    let (password, passfile) = (options.take("password"), options.take("passfile"));
    let (first_choice, second_choice, tls) = tls::choose(&mut options)?;
    anyhow::ensure!(
        !matches!(options.take("target_session_attrs").as_deref(), Some("read-only" | "standby")),
        "target_session_attrs asks for a server that cannot sell: leave it out"
    );

    let [hosts, numeric_hosts, ports] = ["host", "hostaddr", "port"]
        .map(|key| options.take(key).unwrap_or_default())
        .map(|list| list.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>());
    let count = hosts.len().max(numeric_hosts.len());
    anyhow::ensure!([1, count].contains(&ports.len()), "give one port, or one for each host");
    let mut servers = Vec::new();
    for place in 0..count {
        let at = |list: &[String]| list.get(place).filter(|item| !item.is_empty()).cloned();
        let port: u16 = match ports[place % ports.len()].as_str() {
            "" => 5432,
            port => port.parse().context(
                "the port is not a number. In a password, write / as %2F, ? as %3F and @ as %40",
            )?,
        };
        let host = at(&hosts).or(at(&numeric_hosts)).unwrap_or_else(|| local_host(port));
        let is_socket = host.starts_with('/');
        let mut config = shared.clone();
        config.host(&host).port(port);
        config.ssl_mode(if is_socket { SslMode::Disable } else { first_choice });
        if let Some(number) = at(&numeric_hosts) {
            config.hostaddr(number.parse().context("hostaddr")?);
        }
        let filed = |host: &str| {
            files::password(passfile.as_deref(), [host, &port.to_string(), &database, &user])
        };
        let filed = || filed(&host).or_else(|| filed("localhost").filter(|_| is_socket));
        if let Some(password) = password.clone().or_else(filed) {
            config.password(password);
        }
        servers.push(Arc::new(Server {
            connect_timeout: config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT),
            config,
            second_choice: second_choice.filter(|_| !is_socket),
            tls: tls.clone(),
        }));
    }
    for option in options.rest() {
        tracing::warn!("DATABASE_URL: the option `{option}` is not supported, and has no effect");
    }
    Ok(servers)
}

fn driver_config(options: &mut Options) -> anyhow::Result<Config> {
    let count = options.take("keepalives_count"); // libpq's name for `keepalives_retries`
    let words = FOR_THE_DRIVER.iter().filter_map(|&(key, default)| {
        let given = options.take(key).or(count.clone().filter(|_| key == "keepalives_retries"));
        let value = given.as_deref().or(default)?.replace('\\', r"\\").replace('\'', r"\'");
        Some(format!("{key}='{value}' "))
    });
    Ok(words.collect::<String>().parse()?)
}

/// With no host: the socket where Debian or Homebrew puts it, or else TCP.
fn local_host(port: u16) -> String {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket).unwrap_or("localhost").into()
}
