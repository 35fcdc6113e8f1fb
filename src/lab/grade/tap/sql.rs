//! Reading just enough SQL to tell statements apart. A wrong guess here can only move a stop.

use super::statement::{Kind, Statement};

/// Functions that a `SELECT` may begin with and still only read.
const READING: [&str; 8] = ["count", "sum", "min", "max", "coalesce", "exists", "greatest", "cast"];

/// `values` are those of `$1`, `$2` and so on.
pub fn statement(sql: &str, values: &[String]) -> Statement {
    let shape = shape(sql);
    let parts = || shape.split(';').map(str::trim).filter(|part| !part.is_empty());
    let is_pool_reset = parts().any(|part| matches!(verb(part), "reset" | "discard"));
    let kind = parts().map(kind).max().filter(|_| !is_pool_reset).unwrap_or(Kind::Chatter);
    let fits_a_transaction =
        |part| matches!(verb(part), "select" | "with" | "insert" | "update" | "delete" | "merge");
    let commits_itself = kind == Kind::Write && parts().all(fits_a_transaction);
    Statement { commits_itself, ..Statement::new(&fill_in(sql, values), shape, kind) }
}

fn fill_in(sql: &str, values: &[String]) -> String {
    let mut pieces = sql.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse::<usize>().ok();
        match number.and_then(|number| values.get(number.checked_sub(1)?)) {
            Some(value) => text.extend([value, rest]),
            None => text.extend(["$", piece]),
        }
    }
    text
}

/// In lower case, with no comments, and with `?` for each string and number.
fn shape(sql: &str) -> String {
    let (mut shape, mut rest) = (String::new(), sql);
    while let Some(first) = rest.chars().next() {
        let after = |end: &str| rest[1..].split_once(end).map_or("", |(_, after)| after);
        let (next, remainder) = match first {
            '-' if rest.starts_with("--") => (' ', after("\n")),
            '/' if rest.starts_with("/*") => (' ', after("*/")),
            '\'' => ('?', after("'")),
            '-' if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => ('?', &rest[1..]),
            '0'..='9' => ('?', &rest[1..]),
            _ if first.is_whitespace() => (' ', &rest[first.len_utf8()..]),
            _ => (first.to_ascii_lowercase(), &rest[first.len_utf8()..]),
        };
        // Drivers put a space before a negative number, so none is kept before any value.
        if next == '?' && shape.ends_with(' ') {
            shape.pop();
        }
        if !(matches!(next, ' ' | '?') && shape.ends_with(next)) {
            shape.push(next);
        }
        rest = remainder;
    }
    shape.trim().into()
}

fn words(shape: &str) -> impl Iterator<Item = &str> {
    shape.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn verb(shape: &str) -> &str {
    words(shape).next().unwrap_or_default()
}

fn kind(shape: &str) -> Kind {
    let has = |wanted: &[&str]| words(shape).any(|word| wanted.contains(&word));
    match verb(shape) {
        "commit" | "end" => Kind::Commit,
        "begin" | "start" | "rollback" | "abort" | "savepoint" | "release" => Kind::Frame,
        "set" if has(&["transaction"]) => Kind::Frame,
        "set" | "show" | "deallocate" | "prepare" | "listen" | "unlisten" | "close" => {
            Kind::Chatter
        }
        "select" | "with" if shape == "select?" || has(&["pg_type"]) => Kind::Chatter,
        "with" if has(&["insert", "update", "delete"]) => Kind::Write,
        "select" if calls_a_function(shape) => Kind::Write,
        "select" | "with" | "fetch" => Kind::Read,
        _ => Kind::Write,
    }
}

/// As in `SELECT sell(..)` or `SELECT * FROM sell(..)`.
fn calls_a_function(shape: &str) -> bool {
    let words: Vec<&str> = shape.split(' ').collect();
    words.windows(2).any(|pair| {
        let called = pair[1].split_once('(').map(|(name, _)| name);
        matches!(pair[0], "select" | "from")
            && called.is_some_and(|name| !name.is_empty() && !READING.contains(&name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_is_the_same_for_every_value() {
        let shape = |sql| statement(sql, &[]).shape;
        assert_eq!(
            shape("UPDATE t SET n = 12 /* 7f */ WHERE buyer = 'O''Neil; é' -- why"),
            shape("update t\n  set n =  -1 where buyer = 'B'"),
        );
        assert_ne!(shape("SELECT a FROM t"), shape("SELECT b FROM t"));
    }

    #[test]
    fn statements_are_told_apart() {
        for (sql, kind, commits_itself) in [
            ("SELECT 1", Kind::Chatter, false),
            ("", Kind::Chatter, false),
            ("SELECT pg_advisory_unlock_all(); CLOSE ALL; RESET ALL;", Kind::Chatter, false),
            ("BEGIN ISOLATION LEVEL SERIALIZABLE", Kind::Frame, false),
            ("SELECT count(*) FROM orders FOR UPDATE", Kind::Read, false),
            ("SELECT * FROM sell($1)", Kind::Write, true),
            ("WITH sold AS (UPDATE t SET n = 0 RETURNING n) SELECT 1", Kind::Write, true),
            ("CALL sell(1)", Kind::Write, false),
            ("BEGIN; UPDATE t SET n = 0; COMMIT;", Kind::Commit, false),
        ] {
            let read = statement(sql, &[]);
            assert_eq!((read.kind, read.commits_itself), (kind, commits_itself), "{sql}");
        }
    }

    #[test]
    fn values_are_filled_in_once() {
        let values = ["'$2'".to_owned(), "7".to_owned()];
        assert_eq!(statement("f($1, $2, $3, $0, $$)", &values).text, "f('$2', 7, $3, $0, $$)");
    }
}
