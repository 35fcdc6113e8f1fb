//! Three ZooKeeper servers. They reach each other through relays, so one of them can be cut off
//! from the others while its clients still reach it.

use std::{fs, io, net::UdpSocket, pin::pin, time::Duration};

use anyhow::Context;
use futures_util::future::{join_all, try_join_all};
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    home::{Home, reserve_port},
    process::Process,
    zookeeper::{launch, mode},
};

const SERVERS: usize = 3;
/// In ticks. A server that is cut off goes on answering for 6 s, longer than a short session lasts.
const LIMITS: &str = "initLimit=80\nsyncLimit=24\n";

pub struct Ensemble {
    /// Freeze, crash or restart these as any other server.
    pub servers: Vec<Process>,
    cut_off: watch::Sender<Option<usize>>,
    _relays: JoinSet<()>,
    _reservations: Vec<(u16, UdpSocket)>,
}

impl Ensemble {
    /// Returns once there is a leader, and the others follow it.
    pub async fn start() -> anyhow::Result<Self> {
        let reserved: Vec<_> =
            (0..2 * SERVERS).map(|_| reserve_port()).collect::<Result<_, _>>()?;
        let (cut_off, mut relays) = (watch::Sender::new(None), JoinSet::new());
        let mut launches = Vec::new();
        for from in 0..SERVERS {
            let mut settings = String::from(LIMITS);
            for to in 0..SERVERS {
                // One for following it, and one for elections.
                let mut ports = [reserved[2 * to].0, reserved[2 * to + 1].0];
                for (port, is_election) in
                    ports.iter_mut().zip([false, true]).filter(|_| from != to)
                {
                    let listener = TcpListener::bind("127.0.0.1:0").await?;
                    let relay =
                        Relay { from, to, port: *port, is_election, cut_off: cut_off.subscribe() };
                    *port = listener.local_addr()?.port();
                    relays.spawn(relay.serve(listener));
                }
                settings += &format!("server.{}=127.0.0.1:{}:{}\n", id(to), ports[0], ports[1]);
            }
            let home = Home::new()?;
            fs::create_dir(home.folder.path().join("data"))?;
            fs::write(home.folder.path().join("data/myid"), id(from).to_string())?;
            let name = format!("ZooKeeper {}", id(from));
            launches
                .push(async move { launch(name, home, "quorum.QuorumPeerMain", &settings).await });
        }
        let servers = try_join_all(launches).await?;
        Ok(Self { servers, cut_off, _relays: relays, _reservations: reserved })
    }

    /// For `ZOOKEEPER_URL`.
    pub fn url(&self) -> String {
        self.servers.iter().map(|server| &*server.url).collect::<Vec<_>>().join(",")
    }

    /// The index of a server that says it leads.
    pub async fn leader(&self) -> anyhow::Result<usize> {
        self.in_mode("leader").await
    }

    /// The index of a server that says it follows.
    pub async fn follower(&self) -> anyhow::Result<usize> {
        self.in_mode("follower").await
    }

    /// Nothing passes between this server and the others, and nobody is told.
    pub fn cut_off(&self, server: usize) {
        self.cut_off.send_replace(Some(server));
    }

    /// Ends the cut. What was sent meanwhile arrives.
    pub fn reconnect(&self) {
        self.cut_off.send_replace(None);
    }

    /// Waits until every server leads or follows. During an election they all turn clients away.
    pub async fn until_whole(&self) -> anyhow::Result<()> {
        let whole = async {
            while join_all(self.servers.iter().map(|it| mode(&it.url))).await.contains(&None) {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(Duration::from_secs(90), whole).await.context("ZooKeeper did not elect a leader")
    }

    async fn in_mode(&self, wanted: &str) -> anyhow::Result<usize> {
        let modes = join_all(self.servers.iter().map(|server| mode(&server.url))).await;
        let found = modes.iter().position(|mode| mode.as_deref() == Some(wanted));
        found.with_context(|| format!("no ZooKeeper server is a {wanted} just now"))
    }
}

fn id(server: usize) -> u64 {
    server as u64 + 1
}

/// One server's way to one port of another.
#[derive(Clone)]
struct Relay {
    from: usize,
    to: usize,
    port: u16,
    is_election: bool,
    cut_off: watch::Receiver<Option<usize>>,
}

impl Relay {
    async fn serve(self, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((caller, _)) = listener.accept().await {
            connections.spawn(self.clone().carry(caller));
            while connections.try_join_next().is_some() {}
        }
    }

    async fn carry(self, caller: TcpStream) {
        let is_cut = |server: &Option<usize>| [Some(self.from), Some(self.to)].contains(server);
        let (mut cut_off, mut copy) = (self.cut_off.clone(), pin!(self.copy(caller)));
        while cut_off.wait_for(|server| !is_cut(server)).await.is_ok() {
            tokio::select! {
                biased;
                _ = cut_off.wait_for(is_cut) => {}
                _ = &mut copy => return,
            }
        }
    }

    async fn copy(&self, mut caller: TcpStream) -> io::Result<()> {
        // A follower may call before its new leader listens. It would try again, had we refused.
        let connect = async {
            loop {
                match TcpStream::connect(("127.0.0.1", self.port)).await {
                    Ok(callee) => return callee,
                    Err(_) => sleep(Duration::from_millis(20)).await,
                }
            }
        };
        let mut callee = timeout(Duration::from_secs(1), connect).await?;
        // In elections, the server with the higher id hangs up and calls back. Told the caller's
        // real address it would get past the relays, so it is told the caller's id alone.
        if self.is_election && self.from < self.to {
            return callee.write_u64(id(self.from)).await;
        }
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        copy_bidirectional(&mut caller, &mut callee).await.map(drop)
    }
}
