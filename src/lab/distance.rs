//! Puts a cluster's servers further away, by relays on loopback that hold back every reply.
//!
//! Plain threads do the work, because Tokio's timer rounds each wait up to a millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use tokio::{net::TcpListener, task::JoinSet};

use super::{
    api::Api,
    cluster::{Cluster, Plan, Process},
};
use crate::shop::Addresses;

/// Its relays accept connections until it is dropped.
pub struct Distance {
    latency: Duration,
    /// All replies wait equally long, so one queue keeps them in the order in which they are due.
    waiting: mpsc::Sender<Delayed>,
    relays: JoinSet<()>,
}

struct Delayed {
    due: Instant,
    client: Arc<TcpStream>,
    /// Empty once the server has hung up.
    bytes: Vec<u8>,
}

impl Distance {
    /// `latency` is added to each round trip.
    pub fn new(latency: Duration) -> Self {
        let (waiting, replies) = mpsc::channel();
        thread::spawn(move || deliver(replies));
        Self { latency, waiting, relays: JoinSet::new() }
    }

    /// The port that leads to the server on this one.
    pub async fn reach(&mut self, server_port: u16) -> io::Result<u16> {
        if self.latency.is_zero() {
            return Ok(server_port);
        }
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let (latency, waiting) = (self.latency, self.waiting.clone());
        self.relays.spawn(async move {
            while let Ok(client) = listener.accept().await.and_then(|(it, _)| it.into_std()) {
                let waiting = waiting.clone();
                thread::spawn(move || relay(client, server_port, latency, &waiting));
            }
        });
        Ok(port)
    }

    /// Starts the plan's instances, this far from all of the cluster's servers.
    pub async fn start_instances(
        &mut self,
        cluster: &Cluster,
        plan: &Plan,
    ) -> anyhow::Result<Vec<Process>> {
        let mut addresses = cluster.addresses();
        let servers = [&cluster.postgres].into_iter().chain(&cluster.redis);
        let ports = servers.chain(&cluster.redlock).chain(&cluster.zookeeper).map(Process::port);
        for port in ports.collect::<Vec<_>>() {
            let [near, far] = [port, self.reach(port).await?].map(|it| format!("127.0.0.1:{it}"));
            let Addresses { database_url, redis_url, redlock_urls, zookeeper_url } = &mut addresses;
            for url in [database_url, redis_url, redlock_urls, zookeeper_url].into_iter().flatten()
            {
                *url = url.replace(&near, &far);
            }
        }
        let mut instances = Vec::new();
        for number in 1..=plan.instances {
            instances
                .push(Process::instance(plan, &format!("instance-{number}"), &addresses).await?);
        }
        Ok(instances)
    }
}

pub fn apis(instances: &[Process]) -> anyhow::Result<Vec<Api>> {
    instances.iter().map(|instance| Api::new(&instance.url, None)).collect()
}

fn relay(
    client: TcpStream,
    server_port: u16,
    latency: Duration,
    waiting: &mpsc::Sender<Delayed>,
) -> io::Result<()> {
    let (client, server) = (Arc::new(client), TcpStream::connect(("127.0.0.1", server_port))?);
    client.set_nonblocking(false)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut &*client, &mut &server).ok();
            server.shutdown(Shutdown::Both).ok();
        });
        let mut buffer = vec![0; 65_536];
        loop {
            let length = (&server).read(&mut buffer).unwrap_or(0);
            let (due, bytes) = (Instant::now() + latency, buffer[..length].to_vec());
            if waiting.send(Delayed { due, client: client.clone(), bytes }).is_err() || length == 0
            {
                return Ok(());
            }
        }
    })
}

fn deliver(replies: mpsc::Receiver<Delayed>) {
    // Linux otherwise lets each sleep run 50 µs over.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_timerslack(1).ok();
    for Delayed { due, client, bytes } in replies {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if bytes.is_empty() || (&*client).write_all(&bytes).is_err() {
            client.shutdown(Shutdown::Both).ok();
        }
    }
}
