//! Redis's wire protocol, versions 2 and 3.

use bytes::BytesMut;

use super::{
    protocol::{Protocol, Request},
    statement::{Kind, Statement, one_line},
};

const CHATTER: &str = "AUTH CLIENT COMMAND CONFIG ECHO HELLO INFO PING QUIT RESET SCRIPT SELECT";
const WAITS: &str =
    "BLPOP BRPOP BLMOVE BLMPOP BRPOPLPUSH BZPOPMIN BZPOPMAX BZMPOP XREAD XREADGROUP";
const READS: &str = "GET MGET EXISTS TTL PTTL TIME HGET HMGET HGETALL HEXISTS HLEN LLEN LRANGE \
                     LINDEX SCARD SISMEMBER SMEMBERS ZCARD ZCOUNT ZRANGE ZRANK ZSCORE WATCH";

#[derive(Default)]
pub struct Resp {
    unanswered: usize,
    in_multi: bool,
}

impl Protocol for Resp {
    fn request(&mut self, input: &mut BytesMut, _: &mut BytesMut) -> Option<Request> {
        let mut words = Vec::new();
        let length = if input.starts_with(b"*") {
            value(input, 0, &mut words)?
        } else {
            let (line, end) = line(input, 0)?;
            words.extend(line.split_whitespace().map(String::from));
            end
        };
        let statement = self.statement(&words);
        self.unanswered += usize::from(statement.is_some());
        Some(Request { bytes: input.split_to(length).freeze(), statement, is_whole: true })
    }

    fn replies(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Vec<String> {
        let (mut answers, mut words) = (Vec::new(), Vec::new());
        while let Some(length) = value(input, 0, &mut words) {
            // A published message answers nothing.
            if self.unanswered > 0 && input[0] != b'>' {
                self.unanswered -= 1;
                answers.push(one_line(&words.join(", ")));
            }
            words.clear();
            to_client.extend_from_slice(&input.split_to(length));
        }
        answers
    }
}

impl Resp {
    fn statement(&mut self, words: &[String]) -> Option<Statement> {
        // These are confirmed by messages, and not by one reply.
        let name =
            Some(words.first()?.to_uppercase()).filter(|name| !name.ends_with("SUBSCRIBE"))?;
        let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
        let kind = match name.as_str() {
            "EXEC" => Kind::Write,
            "MULTI" | "DISCARD" | "UNWATCH" => Kind::Frame,
            _ if self.in_multi => Kind::Frame,
            _ if is_in(CHATTER) => Kind::Chatter,
            _ if is_in(WAITS) => Kind::Wait,
            _ if is_in(READS) => Kind::Read,
            _ => Kind::Write,
        };
        let in_transaction = self.in_multi;
        self.in_multi = name == "MULTI" || (self.in_multi && !is_in("EXEC DISCARD"));
        let first = words.get(1).map_or("", String::as_str);
        let subject = if name.starts_with("EVAL") { first.into() } else { key_shape(first) };
        let shape = format!("{name} {subject} {}", words.len());
        Some(Statement { in_transaction, ..Statement::new(&words.join(" "), shape, kind) })
    }
}

/// The plain words of a key, without its ids: `lock:event:17` gives `lock:event`.
fn key_shape(key: &str) -> String {
    let is_word = |part: &&str| {
        part.chars().all(|c| c.is_ascii_lowercase() || c == '_' || c == '-')
            && !part.chars().all(|c| c.is_ascii_hexdigit())
    };
    key.split([':', '/', '.', '{', '}']).filter(is_word).collect::<Vec<_>>().join(":")
}

/// The line that begins at `start`, and where the next begins.
fn line(input: &[u8], start: usize) -> Option<(String, usize)> {
    let length = input.get(start..)?.iter().position(|byte| *byte == b'\n')?;
    let text = String::from_utf8_lossy(&input[start..start + length]);
    Some((text.trim_end().into(), start + length + 1))
}

/// Where the value that begins at `start` ends, if all of it is there. Its scalars go to `words`.
fn value(input: &[u8], mut start: usize, words: &mut Vec<String>) -> Option<usize> {
    let mut missing = 1_usize;
    while missing > 0 {
        let (tag, (head, end)) = (*input.get(start)?, line(input, start + 1)?);
        (start, missing) = (end, missing - 1);
        match (tag, head.parse::<u32>().map(|size| size as usize)) {
            (b'*' | b'~' | b'>', Ok(count)) => missing += count,
            (b'%', Ok(pairs)) => missing += pairs * 2,
            (b'|', Ok(pairs)) => missing += pairs * 2 + 1,
            (b'$' | b'=' | b'!', Ok(size)) => {
                words
                    .push(String::from_utf8_lossy(&input.get(end..end + size + 2)?[..size]).into());
                start += size + 2;
            }
            (b'_' | b'$' | b'*', _) => words.push("nil".into()),
            _ => words.push(head),
        }
    }
    Some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_paired_with_commands_however_the_bytes_arrive() {
        let commands = b"*2\r\n$3\r\nget\r\n$7\r\nleft:12\r\nSUBSCRIBE a\r\nHGETALL h\r\nGET x\r\n";
        let replies = b"$4\r\n1\r\n2\r\n>2\r\n+subscribe\r\n:1\r\n%1\r\n+a\r\n*1\r\n:5\r\n$-1\r\n";
        let (mut resp, mut input, mut output) = (Resp::default(), BytesMut::new(), BytesMut::new());
        let (mut shapes, mut answers) = (Vec::new(), Vec::new());
        for byte in commands {
            input.extend([byte]);
            let statement = resp.request(&mut input, &mut output).and_then(|sent| sent.statement);
            shapes.extend(statement.map(|statement| statement.shape));
        }
        for byte in replies {
            input.extend([byte]);
            answers.extend(resp.replies(&mut input, &mut output));
        }
        assert_eq!(shapes, ["GET left 2", "HGETALL h 2", "GET x 2"]);
        assert_eq!(answers, ["1 2", "a, 5", "nil"]);
        assert_eq!(output, replies[..]);
    }
}
