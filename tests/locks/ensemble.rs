//! `boxoffice lock` on three ZooKeeper servers, with one of them cut off or frozen.

use boxoffice::lab::cluster::{Ensemble, Signal};
use futures_util::future::join_all;

use crate::support::*;

fn lock(hosts: &str, flags: &[&str], name: &str, script: &str) -> Program {
    let words =
        [&[BINARY, "lock", "--backend", "zookeeper"], flags, &[name, "--", "sh", "-c", script]];
    Program::start(&words.concat(), &[("ZOOKEEPER_URL", hosts)])
}

/// Starts a holder on one server, cuts that server off, and lets a rival in on the others.
async fn the_holder_stops_first(ensemble: &Ensemble, server: usize) {
    let mut hosts: Vec<&str> = ensemble.servers.iter().map(|server| &*server.url).collect();
    let mut holder = lock(hosts.remove(server), &["--watchdog", "4s"], "name", HOLD);
    let command = holder.line().await;
    ensemble.cut_off(server);

    let others = hosts.join(",");
    let script = format!("kill -0 {command} 2> /dev/null && exit 1; exit 0");
    until("the rival's turn", async || {
        match lock(&others, &["--wait", "1min"], "name", &script).end().await {
            (Some(0), _) => true,
            // The others have no leader yet.
            (Some(2), _) => false,
            overlap => panic!("the holder's command was still running: {overlap:?}"),
        }
    })
    .await;
    holder.ends_with(75, "The lock was lost").await;
}

#[tokio::test]
async fn a_holder_whose_follower_is_cut_off_stops_before_the_next_one_starts() {
    let ensemble = Ensemble::start().await.unwrap();
    let follower = ensemble.follower().await.unwrap();
    the_holder_stops_first(&ensemble, follower).await;

    ensemble.reconnect();
    let hosts = &ensemble.servers[follower].url;
    until("its return", async || lock(hosts, &[], "name", "true").end().await.0 == Some(0)).await;
}

#[tokio::test]
async fn so_does_one_whose_leader_is_cut_off_and_the_others_elect_a_new_one() {
    let ensemble = Ensemble::start().await.unwrap();
    the_holder_stops_first(&ensemble, ensemble.leader().await.unwrap()).await;
}

#[tokio::test]
async fn a_frozen_follower_costs_neither_new_locks_nor_held_ones() {
    let ensemble = Ensemble::start().await.unwrap();
    let hosts = ensemble.url();
    // Each picks a server at random, so a third of them meet the frozen one.
    let start = |kind: &str, script| -> Vec<Program> {
        (0..15).map(|number| lock(&hosts, &[], &format!("{kind}-{number}"), script)).collect()
    };
    let mut holders = start("held", HOLD);
    join_all(holders.iter_mut().map(Program::line)).await;
    ensemble.servers[ensemble.follower().await.unwrap()].signal(Signal::SIGSTOP);

    for kind in ["free", "also-free"] {
        join_all(start(kind, "true").iter_mut().map(|program| program.ends_with(0, ""))).await;
    }
    for holder in &mut holders {
        holder.send("\n").await;
        holder.ends_with(0, "").await;
    }
}
