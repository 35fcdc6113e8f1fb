//! Carrying one instance's connections to one server. A stop is only ever a delay: nothing is
//! reordered, so whatever a service does behind a tap it could also do on a slow network.

use std::{
    collections::VecDeque,
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::{Bytes, BytesMut};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    journal::{Caught, Entry, Journal},
    protocol::{Protocol, Request},
};

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

pub struct Tap {
    pub port: u16,
    _accepting: AbortOnDropHandle<()>,
}

impl Tap {
    pub async fn to<P: Protocol>(
        server_port: u16,
        instance: usize,
        journal: Arc<Journal>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let relay = Relay {
                    protocol: P::default(),
                    journal: journal.clone(),
                    instance,
                    connection: CONNECTIONS.fetch_add(1, Relaxed),
                    to_server: BytesMut::new(),
                    unanswered: VecDeque::new(),
                };
                connections.spawn(relay.run(client, server_port));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { port, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

struct Relay<P> {
    protocol: P,
    journal: Arc<Journal>,
    instance: usize,
    connection: u64,
    to_server: BytesMut,
    /// Places in the journal.
    unanswered: VecDeque<usize>,
}

struct Stopped {
    entry: usize,
    rest: Bytes,
    is_whole: bool,
    caught: Caught,
}

impl<P: Protocol> Relay<P> {
    async fn run(mut self, mut client: TcpStream, server_port: u16) -> io::Result<()> {
        let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut client_in, mut client_out) = client.split();
        let (mut server_in, mut server_out) = server.split();
        let [mut from_client, mut from_server, mut to_client] = [(); 3].map(|()| BytesMut::new());
        let mut stopped: Option<Stopped> = None;
        loop {
            while stopped.is_none()
                && let Some(request) = self.protocol.request(&mut from_client, &mut to_client)
            {
                stopped = self.take(request);
            }
            // A client must not hear of a write before its commit has been let through.
            let may_reply = !stopped.as_ref().is_some_and(|stop| stop.caught.before_commit);
            let lifted = async {
                match &mut stopped {
                    Some(stop) => drop((&mut stop.caught.lifted).await),
                    None => pending().await,
                }
            };
            from_client.reserve(4096);
            from_server.reserve(4096);
            tokio::select! {
                biased;
                written = server_out.write_buf(&mut self.to_server), if !self.to_server.is_empty() => {
                    written?;
                }
                written = client_out.write_buf(&mut to_client), if may_reply && !to_client.is_empty() => {
                    written?;
                }
                read = client_in.read_buf(&mut from_client) => {
                    if read.unwrap_or(0) == 0 {
                        // What a client has sent still arrives when it gives up waiting.
                        if let Some(stop) = stopped.filter(|stop| !self.journal.entry(stop.entry).doomed) {
                            self.pass(stop.entry, &stop.rest);
                        }
                        return server_out.write_all(&self.to_server).await;
                    }
                    // Only one sale is to stand still, and not a watchdog on the same connection.
                    if let Some(stop) = stopped.take_if(|stop| stop.is_whole) {
                        self.journal.entry(stop.entry).pushed_through = true;
                        self.pass(stop.entry, &stop.rest);
                    }
                }
                read = server_in.read_buf(&mut from_server) => {
                    if read? == 0 {
                        return client_out.write_all(&to_client).await;
                    }
                    for answer in self.protocol.replies(&mut from_server, &mut to_client) {
                        if let Some(place) = self.unanswered.pop_front() {
                            self.journal.entry(place).answer = Some((Instant::now(), answer));
                        }
                    }
                }
                () = lifted => {
                    if let Some(stop) = stopped.take() {
                        self.pass(stop.entry, &stop.rest);
                    }
                }
            }
        }
    }

    fn take(&mut self, Request { bytes, statement, is_whole }: Request) -> Option<Stopped> {
        let Some(statement) = statement else {
            self.to_server.extend_from_slice(&bytes);
            return None;
        };
        let (entry, caught) = self.journal.record(Entry {
            statement,
            instance: self.instance,
            connection: self.connection,
            backend: self.protocol.backend(),
            arrived: Instant::now(),
            passed: None,
            answer: None,
            closed: false,
            doomed: false,
            pushed_through: false,
            waited: false,
        });
        self.unanswered.push_back(entry);
        let Some(caught) = caught else {
            self.pass(entry, &bytes);
            return None;
        };
        let (first, rest) = self.protocol.cut(bytes, caught.before_commit);
        match caught.before_commit {
            true => self.pass(entry, &first),
            false => self.to_server.extend_from_slice(&first),
        }
        Some(Stopped { entry, rest, is_whole, caught })
    }

    fn pass(&mut self, entry: usize, bytes: &[u8]) {
        self.journal.entry(entry).passed.get_or_insert_with(Instant::now);
        self.to_server.extend_from_slice(bytes);
    }
}

impl<P> Drop for Relay<P> {
    fn drop(&mut self) {
        for place in &self.unanswered {
            self.journal.entry(*place).closed = true;
        }
    }
}
