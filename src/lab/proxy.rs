//! A TCP proxy on loopback that breaks the network on demand.

use std::sync::{
    Arc,
    atomic::{AtomicU16, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Working,
    /// Nothing gets through and nobody is told. What was sent arrives when it works again.
    Silent,
    /// Connections are closed, new ones too.
    Cut,
}

pub struct Proxy {
    pub port: u16,
    faults: Arc<Faults>,
    _accepting: AbortOnDropHandle<()>,
}

struct Faults {
    target_port: AtomicU16,
    network: watch::Sender<Network>,
    /// Counts the cuts, so that a connection cannot miss a brief one.
    cuts: watch::Sender<u64>,
    lose_reply_to: Mutex<Vec<&'static [u8]>>,
    replies_lost: watch::Sender<u64>,
    replies_held: watch::Sender<bool>,
    hold_replies_from: Mutex<Vec<&'static [u8]>>,
    requests: AtomicU64,
}

impl Proxy {
    pub async fn to(target_port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let faults = Arc::new(Faults {
            target_port: target_port.into(),
            network: watch::Sender::new(Network::Working),
            cuts: watch::Sender::new(0),
            lose_reply_to: Mutex::default(),
            replies_lost: watch::Sender::new(0),
            replies_held: watch::Sender::new(false),
            hold_replies_from: Mutex::default(),
            requests: AtomicU64::new(0),
        });
        let shared = faults.clone();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, shared.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { port, faults, _accepting: AbortOnDropHandle::new(accepting) })
    }

    /// The target's address, changed to lead through this proxy.
    pub fn in_front_of(&self, url: &str) -> String {
        let target_port = self.faults.target_port.load(Relaxed);
        url.replace(&format!("127.0.0.1:{target_port}"), &format!("127.0.0.1:{}", self.port))
    }

    /// New connections go to another target.
    pub fn lead_to(&self, target_port: u16) {
        self.faults.target_port.store(target_port, Relaxed);
    }

    pub fn set(&self, network: Network) {
        if network == Network::Cut {
            self.faults.cuts.send_modify(|cuts| *cuts += 1);
        }
        self.faults.network.send_replace(network);
    }

    /// The next request that contains one of these is delivered. When its reply comes, the
    /// connection is closed instead. An empty list calls that off.
    pub fn lose_next_reply_to(&self, markers: &[&'static [u8]]) {
        *self.faults.lose_reply_to.lock() = markers.to_vec();
    }

    pub fn replies_lost(&self) -> watch::Receiver<u64> {
        self.faults.replies_lost.subscribe()
    }

    /// While replies are held, requests still get through. The replies arrive afterwards.
    pub fn hold_replies(&self, held: bool) {
        self.faults.replies_held.send_replace(held);
    }

    /// Starts to hold replies with the next request that contains one of these.
    pub fn hold_replies_from(&self, markers: &[&'static [u8]]) {
        *self.faults.hold_replies_from.lock() = markers.to_vec();
    }

    /// How often a client has sent something. Commands that arrive together count once.
    pub fn requests(&self) -> u64 {
        self.faults.requests.load(Relaxed)
    }
}

async fn carry(client: TcpStream, faults: Arc<Faults>) {
    let mut cuts = faults.cuts.subscribe();
    if *faults.network.borrow() != Network::Cut {
        tokio::select! {
            biased;
            _ = cuts.changed() => {}
            _ = relay(client, &faults) => {}
        }
    }
}

async fn relay(mut client: TcpStream, faults: &Faults) -> anyhow::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", faults.target_port.load(Relaxed))).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut network = faults.network.subscribe();
    let (mut request, mut reply, mut lose_reply) = (vec![0; 65_536], vec![0; 65_536], false);
    let mut held = faults.replies_held.subscribe();
    loop {
        let replies_pass = !*held.borrow_and_update();
        let (from_client, read) = tokio::select! {
            biased;
            _ = held.changed() => continue,
            read = server.read(&mut reply), if replies_pass => (false, read),
            read = client.read(&mut request) => (true, read),
        };
        faults.requests.fetch_add(from_client.into(), Relaxed);
        network.wait_for(|network| *network == Network::Working).await?;
        match (from_client, read?) {
            (_, 0) => return Ok(()),
            (true, length) => {
                lose_reply |= takes_marker(&faults.lose_reply_to, &request[..length]);
                if takes_marker(&faults.hold_replies_from, &request[..length]) {
                    faults.replies_held.send_replace(true);
                }
                server.write_all(&request[..length]).await?;
            }
            (false, _) if lose_reply => {
                faults.replies_lost.send_modify(|lost| *lost += 1);
                return Ok(());
            }
            (false, length) => client.write_all(&reply[..length]).await?,
        }
    }
}

fn takes_marker(markers: &Mutex<Vec<&[u8]>>, request: &[u8]) -> bool {
    let mut markers = markers.lock();
    let found =
        markers.iter().any(|marker| request.windows(marker.len()).any(|part| part == *marker));
    if found {
        markers.clear();
    }
    found
}
