//! A cancel request, sent as psql sends it: on a connection that stays open until the server has
//! acted. The driver's own hangs up at once, and PgBouncer then drops the request.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    TryFutureExt,
    future::{MapOk, join_all},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpStream, UnixStream, lookup_host},
};
use tokio_postgres::{
    CancelToken, NoTls,
    config::Host,
    tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream},
};

use super::address::Server;

pub(super) async fn send(server: &Server, token: &CancelToken) -> anyhow::Result<()> {
    let port = server.config.get_ports()[0];
    let host = match &server.config.get_hosts()[0] {
        Host::Tcp(host) => host,
        Host::Unix(folder) => {
            let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?;
            return Ok(token.cancel_query_raw(Lingering(socket), NoTls).await?);
        }
    };
    let send_to = |address| async move {
        let socket = Lingering(TcpStream::connect(address).await?);
        let mut tls = server.tls.clone();
        let tls = MakeTlsConnect::<Lingering<TcpStream>>::make_tls_connect(&mut tls, host)?;
        anyhow::Ok(token.cancel_query_raw(socket, Lingering(tls)).await?)
    };
    // The driver does not say which of the name's addresses it chose. The others ignore the key.
    let name = server.config.get_hostaddrs().first().map_or(host.clone(), ToString::to_string);
    join_all(lookup_host((name, port)).await?.map(send_to)).await;
    Ok(())
}

/// A stream that, told to shut down, waits for the other side to; or TLS that makes such a stream.
struct Lingering<T>(T);

impl<S: AsyncRead + Unpin> AsyncRead for Lingering<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, into)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Lingering<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_read(cx, &mut ReadBuf::new(&mut [0]))
    }
}

impl<S: TlsStream + Unpin> TlsStream for Lingering<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S, T: TlsConnect<S>> TlsConnect<S> for Lingering<T> {
    type Stream = Lingering<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, stream: S) -> Self::Future {
        self.0.connect(stream).map_ok(Lingering)
    }
}
