//! Postgres's wire protocol, in both its simple and its extended form.

use std::collections::{HashMap, VecDeque};

use bytes::{Buf, Bytes, BytesMut};
use uuid::Uuid;

use super::{
    protocol::{Protocol, Request},
    sql,
    statement::{Kind, Statement, one_line},
};

const FLUSH: &[u8] = b"H\0\0\0\x04";
const SYNC: &[u8] = b"S\0\0\0\x04";
const BEGIN: &[u8] = b"Q\0\0\0\x0aBEGIN\0";
const COMMIT: &[u8] = b"Q\0\0\0\x0bCOMMIT\0";
/// What a client sends in place of a protocol version to ask for TLS, or for GSSAPI.
const ENCRYPTION_REQUESTS: [u32; 2] = [80_877_103, 80_877_104];
const ROWS_SHOWN: usize = 2;

/// What the server has still to answer.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    Query,
    Execute,
    Sync,
    /// A simple query commits as it ends. To put that off, the tap wraps it in a transaction, and
    /// hides the replies that would give this away.
    OurBegin,
    WrappedQuery,
    OurCommit,
}

#[derive(Default)]
pub struct Postgres {
    started: bool,
    backend: Option<i32>,
    prepared: HashMap<String, String>,
    awaited: VecDeque<Awaited>,
    in_transaction: bool,
    /// The shape of the latest statement of the transaction, which tells one `COMMIT` from another.
    to_commit: Option<String>,
    rows: Vec<String>,
    outcome: String,
}

impl Protocol for Postgres {
    fn request(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Option<Request> {
        if !self.started {
            return self.startup(input, to_client);
        }
        let (tag, mut body) = message(input)?;
        let mut length = body.len() + 5;
        let (mut statement, mut is_whole) = (None, tag == b'Q');
        let is_idle = !self.in_transaction && self.awaited.is_empty();
        match tag {
            b'Q' => {
                statement = Some(sql::statement(&string(&mut body), &[]));
                self.awaited.push_back(Awaited::Query);
            }
            b'P' => drop(self.prepared.insert(string(&mut body), string(&mut body))),
            b'B' => {
                // A Bind goes together with the Describe, Execute and Sync that follow it.
                let mut executes = false;
                while !is_whole {
                    let (tag, body) = message(&input[length..])?;
                    if !matches!(tag, b'D' | b'E' | b'S') {
                        break;
                    }
                    (executes, is_whole) = (executes || tag == b'E', tag == b'S');
                    length += body.len() + 5;
                }
                statement = executes.then(|| self.bound(body));
                self.awaited.extend(executes.then_some(Awaited::Execute));
                self.awaited.extend(is_whole.then_some(Awaited::Sync));
            }
            b'S' | b'F' => self.awaited.push_back(Awaited::Sync),
            _ => {}
        }
        if let Some(statement) = &mut statement {
            statement.in_transaction = !is_idle;
            statement.commits_itself &= is_idle && is_whole;
            self.name_commit(statement);
        }
        Some(Request { bytes: input.split_to(length).freeze(), statement, is_whole })
    }

    fn cut(&mut self, request: Bytes, before_commit: bool) -> (Bytes, Bytes) {
        if !before_commit {
            // The statements before it in a pipeline are answered meanwhile.
            return (if self.awaited.len() > 1 { FLUSH.into() } else { Bytes::new() }, request);
        }
        if request[0] == b'Q' {
            self.awaited = [Awaited::OurBegin, Awaited::WrappedQuery, Awaited::OurCommit].into();
            return ([BEGIN, &request].concat().into(), COMMIT.into());
        }
        ([&request[..request.len() - SYNC.len()], FLUSH].concat().into(), SYNC.into())
    }

    fn replies(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Vec<String> {
        let mut answers = Vec::new();
        while let Some((tag, body)) = message(input) {
            let is_hidden = matches!(
                (self.awaited.front(), tag),
                (Some(Awaited::OurBegin), b'C' | b'Z')
                    | (Some(Awaited::WrappedQuery), b'Z')
                    | (Some(Awaited::OurCommit), b'C')
            );
            let length = body.len() + 5;
            self.read_reply(tag, body, &mut answers);
            let reply = input.split_to(length);
            if !is_hidden {
                to_client.extend_from_slice(&reply);
            }
        }
        answers
    }

    fn backend(&self) -> Option<i32> {
        self.backend
    }
}

impl Postgres {
    fn startup(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Option<Request> {
        let mut head = &input[..];
        let (length, version) = (head.try_get_u32().ok()? as usize, head.try_get_u32().ok()?);
        let bytes = (input.len() >= length).then(|| input.split_to(length.max(8)).freeze())?;
        if ENCRYPTION_REQUESTS.contains(&version) {
            to_client.extend_from_slice(b"N");
            return self.startup(input, to_client);
        }
        self.started = true;
        self.awaited.push_back(Awaited::Query);
        let statement = Some(Statement::new("log in", "log in".into(), Kind::Chatter));
        Some(Request { bytes, statement, is_whole: true })
    }

    fn bound(&self, mut body: &[u8]) -> Statement {
        let (_portal, name) = (string(&mut body), string(&mut body));
        let formats = body.try_get_u16().unwrap_or_default();
        let values = values(body.get(usize::from(formats) * 2..).unwrap_or_default());
        sql::statement(self.prepared.get(&name).unwrap_or(&name), &values)
    }

    fn name_commit(&mut self, statement: &mut Statement) {
        if !statement.in_transaction {
            self.to_commit = None;
        }
        match (statement.kind, &self.to_commit) {
            (Kind::Commit, Some(latest)) => statement.shape = format!("commit of {latest}"),
            (Kind::Read | Kind::Write, _) => self.to_commit = Some(statement.shape.clone()),
            _ => {}
        }
    }

    fn read_reply(&mut self, tag: u8, mut body: &[u8], answers: &mut Vec<String>) {
        match tag {
            b'K' => self.backend = body.try_get_i32().ok(),
            b'D' if self.rows.len() < ROWS_SHOWN => self.rows.push(values(body).join(", ")),
            b'D' if self.rows.len() == ROWS_SHOWN => self.rows.push("...".into()),
            b'C' => self.outcome = outcome(&string(&mut body)),
            b'E' => {
                let message = body.split(|byte| *byte == 0).find_map(|f| f.strip_prefix(b"M"));
                self.rows.clear();
                self.outcome =
                    format!("ERROR: {}", String::from_utf8_lossy(message.unwrap_or(b"")));
            }
            b'Z' => {
                self.in_transaction = body != b"I";
                // After an error, the server skips the rest of a pipeline.
                while self.awaited.pop_front_if(|next| *next == Awaited::Execute).is_some() {
                    answers.push("skipped".into());
                }
                let answer = self.answer();
                if matches!(self.awaited.pop_front(), Some(Awaited::Query | Awaited::WrappedQuery))
                {
                    answers.push(answer);
                }
            }
            _ => {}
        }
        let ends_a_statement = matches!(tag, b'C' | b'E' | b'I' | b's');
        if self.awaited.pop_front_if(|next| ends_a_statement && *next == Awaited::Execute).is_some()
        {
            answers.push(self.answer());
        }
    }

    fn answer(&mut self) -> String {
        let (rows, outcome) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.outcome));
        one_line(&if rows.is_empty() { outcome } else { rows.join("; ") })
    }
}

/// "UPDATE 1" as "1 row". A tag with no count says nothing new.
fn outcome(tag: &str) -> String {
    match tag.rsplit(' ').next().and_then(|count| count.parse::<u64>().ok()) {
        Some(1) => "1 row".into(),
        Some(count) => format!("{count} rows"),
        None => String::new(),
    }
}

/// The tag and body of the first message, if all of it is there.
fn message(mut input: &[u8]) -> Option<(u8, &[u8])> {
    let (tag, length) = (input.try_get_u8().ok()?, input.try_get_u32().ok()? as usize);
    Some((tag, input.get(..length.saturating_sub(4))?))
}

fn string(body: &mut &[u8]) -> String {
    let end = body.iter().position(|byte| *byte == 0).unwrap_or(body.len());
    let text = String::from_utf8_lossy(&body[..end]).into();
    *body = body.get(end + 1..).unwrap_or_default();
    text
}

/// A count, and then that many values: the parameters of a Bind, or a row.
fn values(mut body: &[u8]) -> Vec<String> {
    let count = body.try_get_u16().unwrap_or_default();
    let next = |_| {
        let Ok(length) = usize::try_from(body.try_get_i32().ok()?) else {
            return Some("NULL".into());
        };
        let (value, rest) = body.split_at_checked(length)?;
        body = rest;
        Some(literal(value))
    };
    (0..count).map_while(next).collect()
}

/// Types are not on the wire, so a binary value is read by its length.
fn literal(mut value: &[u8]) -> String {
    let text = str::from_utf8(value).ok().filter(|text| !text.contains(char::is_control));
    match (text, value.len()) {
        (Some(number), _) if number.parse::<i64>().is_ok() => number.into(),
        (Some(text), _) => format!("'{text}'"),
        (None, 1) => (value[0] != 0).to_string(),
        (None, length @ (2 | 4 | 8)) => value.get_int(length).to_string(),
        (None, length) => Uuid::from_slice(value)
            .map_or_else(|_| format!("<{length} bytes>"), |uuid| format!("'{uuid}'")),
    }
}
