//! The paths of locks and the names of their nodes, as kazoo has them, and how to read others'.

use crate::lock::claim::Claim;

const WRITER: &str = "__lock__";
const READER: &str = "__rlock__";
/// What stands before the sequence number: in our nodes and kazoo's, and in Curator's.
const WRITERS: [&str; 3] = [WRITER, "-lock-", "__WRIT__"];
const READERS: [&str; 2] = [READER, "__READ__"];
const DIGITS: usize = 10;

/// `/NAME`. A name may be a path. What ZooKeeper allows in no path is percent-encoded.
pub fn folder(name: &str) -> String {
    let mut folder = String::new();
    for part in name.strip_prefix('/').unwrap_or(name).split('/') {
        folder.push('/');
        if matches!(part, "" | "." | "..") {
            folder.push('%');
        }
        for character in part.chars() {
            if character.is_control() || matches!(character, '\u{e000}'..='\u{f8ff}' | '\u{fff0}'..)
            {
                folder.extend(character.to_string().bytes().map(|byte| format!("%{byte:02X}")));
            } else {
                folder.push(character);
            }
        }
    }
    folder
}

/// The server adds the sequence number.
pub fn prefix(claim: &Claim) -> String {
    format!("{}{}", claim.owner, if claim.shared { READER } else { WRITER })
}

/// The text before a node's sequence number, and that number. Past 2^31 it may be negative.
fn split(node: &str) -> Option<(&str, i64)> {
    let (prefix, digits) = node.split_at_checked(node.len().checked_sub(DIGITS)?)?;
    let number: i64 = digits.parse().ok()?;
    match prefix.strip_suffix('-').filter(|prefix| prefix.ends_with(['-', '_'])) {
        Some(prefix) => Some((prefix, -number)),
        None => Some((prefix, number)),
    }
}

fn is_marked(node: &str, markers: &[&str]) -> bool {
    split(node).is_some_and(|(prefix, _)| markers.iter().any(|marker| prefix.ends_with(marker)))
}

/// `None` for a child that cannot be a contender.
pub fn sequence(node: &str) -> Option<i64> {
    split(node).map(|(_, number)| number)
}

pub fn is_reader(node: &str) -> bool {
    is_marked(node, &READERS)
}

/// Whether a client that we know of named it.
pub fn is_familiar(node: &str) -> bool {
    is_marked(node, &WRITERS) || is_reader(node)
}

/// Another client's node is its own name.
pub fn owner(node: &str) -> &str {
    node.split_once("__").map_or(node, |(owner, _)| owner)
}
