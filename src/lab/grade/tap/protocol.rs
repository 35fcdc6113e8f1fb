//! What the relay needs to know about the language of a server.

use bytes::{Bytes, BytesMut};

use super::statement::Statement;

/// Some of a client's bytes, which are passed on or stopped together.
pub struct Request {
    pub bytes: Bytes,
    pub statement: Option<Statement>,
    /// The client has no more to say until it is answered, so whatever follows is somebody else's.
    pub is_whole: bool,
}

/// The state of one connection.
pub trait Protocol: Default + Send + 'static {
    /// Takes the next request off `input`, if all of it is there.
    fn request(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Option<Request>;

    /// Cuts the latest request into what the server gets before a stop, and what it gets after.
    fn cut(&mut self, request: Bytes, _before_commit: bool) -> (Bytes, Bytes) {
        (Bytes::new(), request)
    }

    /// Moves whole replies from `input` to the client. Returns a few words on each statement that
    /// they answer, in the order of the statements.
    fn replies(&mut self, input: &mut BytesMut, to_client: &mut BytesMut) -> Vec<String>;

    /// The Postgres process that serves the connection.
    fn backend(&self) -> Option<i32> {
        None
    }
}
