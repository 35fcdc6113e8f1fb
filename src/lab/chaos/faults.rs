//! The faults, and what each does to its victim. They only ever reach servers that were started here.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::replication::Replication;
use crate::{
    lab::{
        cluster::{Ensemble, Process, Signal},
        proxy::{Network, Proxy},
    },
    lock::RedisLink,
};

/// Longer than a lock's lease, and than Postgres waits for an idle transaction.
pub const LONG_FAULT: Duration = Duration::from_millis(3500);
/// A COMMIT, or a write that commits by itself, known by its order's status as a bound value.
const COMMITS: [&[u8]; 2] = [b"COMMIT", b"\x09confirmed"];

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash,
    Freeze,
    Flush,
    RestartEmpty,
    Cut,
    Silence,
    LoseCommitReply,
    LoseStandby,
    FailOver,
    CutOffFollower,
}

pub enum Target<'a> {
    Server(&'a mut Process),
    Link(&'a Proxy),
    Primary(&'a mut Process, &'a mut Replication),
    Ensemble(&'a mut Ensemble),
}

impl Target<'_> {
    /// Returns once healed. False if the fault found nothing to hit.
    pub async fn suffer(&mut self, fault: Fault, length: Duration) -> anyhow::Result<bool> {
        match (self, fault) {
            (Self::Primary(primary, it), Fault::FailOver) => it.fail_over(primary, length).await?,
            (Self::Primary(_, it), Fault::LoseStandby) => {
                harm(&mut it.standby, Fault::Crash, length).await?
            }
            (Self::Server(server) | Self::Primary(server, _), _) => {
                harm(server, fault, length).await?
            }
            (Self::Ensemble(ensemble), Fault::CutOffFollower) => {
                let Ok(follower) = ensemble.follower().await else { return Ok(false) };
                // A shorter cut would end before any session did.
                ensemble.cut_off(follower);
                sleep(LONG_FAULT).await;
                ensemble.reconnect();
                ensemble.until_whole().await?;
            }
            (Self::Ensemble(ensemble), _) => {
                let Ok(leader) = ensemble.leader().await else { return Ok(false) };
                harm(&mut ensemble.servers[leader], fault, length).await?;
                ensemble.until_whole().await?;
            }
            (Self::Link(proxy), Fault::LoseCommitReply) => {
                let mut lost = proxy.replies_lost();
                proxy.lose_next_reply_to(&COMMITS);
                let struck = timeout(Duration::from_millis(500), lost.changed()).await.is_ok();
                proxy.lose_next_reply_to(&[]);
                return Ok(struck);
            }
            (Self::Link(proxy), _) => {
                proxy.set(if let Fault::Cut = fault { Network::Cut } else { Network::Silent });
                sleep(length).await;
                proxy.set(Network::Working);
            }
        }
        Ok(true)
    }
}

async fn harm(server: &mut Process, fault: Fault, length: Duration) -> anyhow::Result<()> {
    match fault {
        Fault::Freeze => {
            server.signal(Signal::SIGSTOP);
            sleep(length).await;
            server.signal(Signal::SIGCONT);
        }
        Fault::Flush => RedisLink::new(&server.url)?.command(&redis::cmd("FLUSHALL")).await?,
        _ => {
            server.crash();
            if let Fault::RestartEmpty = fault {
                server.erase_data()?;
            }
            sleep(length).await;
            keep_restarting(server).await?;
        }
    }
    Ok(())
}

/// An instance does not start while its Postgres is down too, so do as a supervisor would.
async fn keep_restarting(server: &mut Process) -> anyhow::Result<()> {
    let give_up = Instant::now() + Duration::from_secs(60);
    loop {
        match server.restart().await {
            Err(error) if Instant::now() < give_up => {
                tracing::debug!("{error:#}");
                sleep(Duration::from_millis(100)).await;
            }
            started => return started,
        }
    }
}
