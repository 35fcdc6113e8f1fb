//! One SQL statement or Redis command, as a service sent it.

/// Text is cut to this many characters.
const LONGEST: usize = 400;

/// The order matters: several statements in one message count as the last of their kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A driver's own business: logging in, pings and settings.
    Chatter,
    /// `BEGIN`, `ROLLBACK` and the like, which show in a timeline but let nobody else in.
    Frame,
    /// A Redis command that waits for something to happen, such as `BLPOP`.
    Wait,
    Read,
    Write,
    Commit,
}

#[derive(Clone, Debug)]
pub struct Statement {
    /// On one line, with its values.
    pub text: String,
    /// Without the values: the same for every buyer and event.
    pub shape: String,
    pub kind: Kind,
    /// It continues a transaction.
    pub in_transaction: bool,
    /// It writes outside a transaction, and the tap can put off the commit that it ends with.
    pub commits_itself: bool,
}

impl Statement {
    pub fn new(text: &str, shape: String, kind: Kind) -> Self {
        Self { text: one_line(text), shape, kind, in_transaction: false, commits_itself: false }
    }

    /// Whether a sale is worth stopping here.
    pub fn matters(&self) -> bool {
        self.kind >= Kind::Read
    }
}

/// Short, and with nothing that a terminal would act on.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
