//! Telling a pooler from Postgres. The key for cancel requests has the server's process id in it, and a
//! pooler, which changes processes under its clients, has to make one up.

use std::{
    future::{Ready, ready},
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::{
    Client,
    tls::{ChannelBinding, TlsConnect, TlsStream},
};

/// Whether the connection's own server process is this one.
pub(super) async fn is_absent(client: &Client, backend_pid: i32) -> bool {
    // The driver shows the key only by writing a cancel request, which ends with the id and a secret.
    let mut request = Vec::new();
    let written = client.cancel_token().cancel_query_raw(Tape(&mut request), Unencrypted).await;
    written.is_ok()
        && request.last_chunk::<8>().is_some_and(|key| key[..4] == backend_pid.to_be_bytes())
}

/// A stream that leads nowhere. It keeps what is written, and says yes to TLS.
struct Tape<'a>(&'a mut Vec<u8>);

impl AsyncRead for Tape<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        into.put_slice(b"S");
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tape<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Tape<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct Unencrypted;

impl<'a> TlsConnect<Tape<'a>> for Unencrypted {
    type Stream = Tape<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Tape<'a>>>;

    fn connect(self, tape: Tape<'a>) -> Self::Future {
        ready(Ok(tape))
    }
}
