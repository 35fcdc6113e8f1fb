//! The paths of locks and the names of their nodes, as kazoo has them.

use super::Claim;

const WRITER: &str = "__lock__";
const READER: &str = "__rlock__";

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

pub fn is_writer(node: &str) -> bool {
    node.contains(WRITER)
}

/// `None` for a child that is not a contender, such as the folder of another lock.
pub fn sequence(node: &str) -> Option<i64> {
    let (_, digits) = node.rsplit_once(WRITER).or_else(|| node.rsplit_once(READER))?;
    digits.parse().ok().filter(|_| digits.len() >= 10)
}
