//! The files that psql reads along with an address.

use std::{env, fs, path::PathBuf};

use anyhow::Context;

/// A file in the user's home, if it is there.
pub fn in_home(name: &str) -> Option<String> {
    let path = env::home_dir()?.join(name);
    path.exists().then(|| path.display().to_string())
}

/// The options under `[name]` in the service file.
pub fn service(name: &str) -> anyhow::Result<Vec<(String, String)>> {
    let path = env::var("PGSERVICEFILE").ok().or_else(|| in_home(".pg_service.conf"));
    let path = PathBuf::from(path.context("a service needs PGSERVICEFILE or ~/.pg_service.conf")?);
    let text = fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines
        .find(|line| *line == format!("[{name}]"))
        .with_context(|| format!("{} has no service `{name}`", path.display()))?;
    let options =
        lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    Ok(options.map(|(key, value)| (key.trim().into(), value.trim().into())).collect())
}

/// The password on the first line of the password file that fits the host, port, database and user.
pub fn password(file: Option<&str>, wanted: [&str; 4]) -> Option<String> {
    let path = file.map(String::from).or_else(|| in_home(".pgpass"))?;
    fs::read_to_string(path).ok()?.lines().map(fields).find_map(|fields| {
        let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(letters.next()),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}
