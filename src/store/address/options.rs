//! An address's options by their libpq names: from a URL or from `key=value` words, then from the
//! service file, and then from the `PG*` variables.

use std::collections::BTreeMap;

use anyhow::Context;
use percent_encoding::percent_decode_str;

use super::files;

const EXPECTED: &str = "it must look like postgres://user:password@host:5432/database";

/// The options that have a variable. Those that we do not honour are here to be warned of.
const VARIABLES: [(&str, &str); 21] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
];

/// No `Debug`: it holds the password.
#[derive(Default)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    pub fn read(address: &str) -> anyhow::Result<Self> {
        let variable = |name: &str| std::env::var(name).ok();
        let mut options = Self::default();
        match address.split_once("://") {
            Some(("postgres" | "postgresql", url)) => options.read_url(url)?,
            _ => options.read_words(address).context(EXPECTED)?,
        }
        if let Some(service) = options.take("service").or_else(|| variable("PGSERVICE")) {
            for (key, value) in files::service(&service)? {
                options.0.entry(key).or_insert(value);
            }
        }
        for (key, name) in VARIABLES {
            if let Some(value) = variable(name) {
                options.0.entry(key.into()).or_insert(value);
            }
        }
        Ok(options)
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key).filter(|value| !value.is_empty())
    }

    /// The options that nobody has taken.
    pub fn rest(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    fn set(&mut self, key: &str, value: String) {
        // Other drivers' spellings.
        let (key, value) = match key {
            "ssl" if value == "true" => ("sslmode", "require".into()),
            "ssl-mode" => ("sslmode", value),
            "ssl-root-cert" | "ssl-ca" => ("sslrootcert", value),
            "ssl-cert" => ("sslcert", value),
            "ssl-key" => ("sslkey", value),
            _ => match key.strip_prefix("options[").and_then(|rest| rest.strip_suffix(']')) {
                Some(name) => {
                    let value = value.replace('\\', r"\\").replace(' ', r"\ ");
                    ("options", format!("-c {name}={value}"))
                }
                None => (key, value),
            },
        };
        match self.0.get_mut(key) {
            Some(earlier) if key == "options" => *earlier = format!("{earlier} {value}"),
            _ if value.is_empty() => {}
            _ => drop(self.0.insert(key.into(), value)),
        }
    }

    /// `user:password@host:port,host:port/database?key=value&key=value`, each part optional.
    fn read_url(&mut self, url: &str) -> anyhow::Result<()> {
        let decode = |text: &str| {
            anyhow::Ok(percent_decode_str(text).decode_utf8().context(EXPECTED)?.into_owned())
        };
        let before_path = url.split('/').next().unwrap_or(url);
        let (credentials, url) =
            before_path.rfind('@').map_or(("", url), |at| (&url[..at], &url[at + 1..]));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (servers, database) = url.split_once('/').unwrap_or((url, ""));
        let (hosts, ports): (Vec<&str>, Vec<&str>) = servers
            .split(',')
            .map(|server| match server.rsplit_once(':') {
                Some((host, port)) if !port.ends_with(']') => (host, port),
                _ => (server, ""),
            })
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        for (key, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", database),
        ] {
            self.set(key, decode(value)?);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').context(EXPECTED)?;
            // A plus is itself in a password or a path, but among server options it is a space.
            let plus = if key.starts_with("options") { " " } else { "+" };
            self.set(&decode(key)?, decode(&value.replace('+', plus))?);
        }
        Ok(())
    }

    /// `host=db user = ana password='a b\'c'`
    fn read_words(&mut self, mut words: &str) -> Option<()> {
        while !words.trim().is_empty() {
            let (key, rest) = words.split_once('=')?;
            let (key, rest) = (key.trim(), rest.trim_start());
            if !key.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') {
                return None;
            }
            let quoted = rest.starts_with('\'');
            let (mut letters, mut value) = (rest[quoted.into()..].chars(), String::new());
            loop {
                match letters.next() {
                    Some('\\') => value.push(letters.next()?),
                    Some('\'') if quoted => break,
                    Some(letter) if quoted || !letter.is_whitespace() => value.push(letter),
                    None if quoted => return None,
                    _ => break,
                }
            }
            self.set(key, value);
            words = letters.as_str();
        }
        Some(())
    }
}
