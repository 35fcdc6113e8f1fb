//! ZooKeeper's queue: its order, its shared locks, and lost connections.

use boxoffice::{
    lab::proxy::Network,
    lock::{Claim, Guard, Release},
    shop::LockKind,
};
use tokio::task::JoinHandle;
use zookeeper_client::{Acls, Client, CreateMode};

use crate::support::*;

/// The lock's nodes, first come first.
pub async fn queue(site: &Site) -> Vec<String> {
    let client = Client::connect(&site.address()).await.unwrap();
    let mut nodes = client.list_children(&format!("/{}", site.name)).await.unwrap();
    nodes.sort_by_key(|node| node[node.len() - 10..].to_owned());
    nodes
}

async fn read(site: &Site) -> Option<Guard> {
    site.locks.try_lock_shared(&site.name, NO_WAIT, LONG).await.unwrap()
}

/// Returns once the waiter is in the queue.
async fn line_up(site: &Site, shared: bool) -> JoinHandle<Guard> {
    let (locks, name, before) = (site.client().await, site.name.clone(), queue(site).await.len());
    let waiter = tokio::spawn(async move {
        match shared {
            true => locks.try_lock_shared(&name, PATIENCE, LONG).await.unwrap().unwrap(),
            false => take(&locks, &name, LONG).await,
        }
    });
    until("a new node", async || queue(site).await.len() > before).await;
    waiter
}

#[tokio::test]
async fn readers_share_the_lock_and_exclude_writers() {
    let site = Site::new(LockKind::Zookeeper).await;
    for reader in [read(&site).await.unwrap(), read(&site).await.unwrap()] {
        assert!(site.is_taken().await);
        reader.release().await.unwrap();
    }
    let _writer = site.take(LONG).await;
    assert!(read(&site).await.is_none());
}

#[tokio::test]
async fn a_reader_between_two_writers_does_not_wait_for_the_later_one() {
    let site = Site::new(LockKind::Zookeeper).await;
    let first = site.take(LONG).await;
    let (reader, last) = (line_up(&site, true).await, line_up(&site, false).await);
    let nodes = queue(&site).await;
    assert_eq!(nodes[0], format!("{}__lock__0000000000", first.claim().owner));
    assert_eq!(nodes[1].split_at(32).1, "__rlock__0000000001");
    assert!(!reader.is_finished());

    first.release().await.unwrap();
    let reader = reader.await.unwrap();
    assert!(read(&site).await.is_none(), "a new reader must not pass the waiting writer");
    assert!(!last.is_finished());
    reader.release().await.unwrap();
    last.await.unwrap();
}

#[tokio::test]
async fn writers_are_served_in_the_order_they_came() {
    let site = Site::new(LockKind::Zookeeper).await;
    let mut holder = site.take(LONG).await;
    let mut waiters = Vec::new();
    for _ in 0..4 {
        waiters.push(line_up(&site, false).await);
    }
    for waiter in waiters {
        holder.release().await.unwrap();
        holder = waiter.await.unwrap();
    }
}

#[tokio::test]
async fn other_clients_nodes_are_waited_for_and_other_locks_folders_are_not() {
    let site = Site::new(LockKind::Zookeeper).await;
    let _nested = take(&site.locks, &format!("{}/order-0000000000", site.name), LONG).await;
    let client = Client::connector().with_server_version(3, 4, 0);
    let client = client.connect(&site.address()).await.unwrap();
    let ephemeral = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    let curator = "_c_7f3a1c52-9d1e-4b6a-8f20-5e4d3c2b1a09-";
    for (prefix, for_a_reader) in [
        (format!("{curator}lock-"), 75),
        (format!("{curator}__WRIT__"), 75),
        (format!("{curator}__READ__"), 0),
        ("x-72057594037927936-".into(), 75),
    ] {
        let path = format!("/{}/{prefix}", site.name);
        let (_, number) = client.create(&path, &[], &ephemeral).await.unwrap();
        assert_eq!(site.run(&[], "true").end().await.0, Some(75), "{prefix}");
        assert_eq!(site.run(&["--shared"], "true").end().await.0, Some(for_a_reader), "{prefix}");

        let mut waiter = site.run(&["--wait", "1min"], "true");
        until("its node", async || queue(&site).await.len() == 3).await;
        client.delete(&format!("{path}{number}"), None).await.unwrap();
        waiter.ends_with(0, "").await;
    }
}

#[tokio::test]
async fn a_connection_lost_during_a_create_or_a_delete_leaves_no_orphan() {
    let site = Site::new(LockKind::Zookeeper).await;
    let wire = site.wire().await;
    wire.proxies[0].lose_next_reply_to(&[b"__lock__"]);
    let guard = take(&wire.locks, &site.name, LONG).await;
    assert_eq!(queue(&site).await.len(), 1);

    let waiter = line_up(&site, false).await;
    wire.proxies[0].lose_next_reply_to(&[b"__lock__"]);
    assert_eq!(guard.release().await.unwrap(), Release::Released);
    assert_eq!(*wire.proxies[0].replies_lost().borrow(), 2);
    let _next = waiter.await.unwrap();
    assert_eq!(queue(&site).await.len(), 1);
}

#[tokio::test]
async fn a_delete_that_vanishes_in_a_silence_is_sent_again() {
    let site = Site::new(LockKind::Zookeeper).await;
    // The client gives up on a silent connection before the release returns.
    let wire = site.wire().await;
    let bystander = take(&wire.locks, &format!("{}:bystander", site.name), LONG).await;
    let guard = take(&wire.locks, &site.name, LONG).await;
    wire.set(Network::Silent);
    let outcome = guard.release().await;
    wire.set(Network::Cut);
    wire.set(Network::Working);
    site.until_free().await;
    assert!(outcome.is_err());
    assert_eq!(bystander.release().await.unwrap(), Release::Released, "the session has lived on");
}

#[tokio::test]
async fn a_lock_outlives_a_disconnection_but_not_its_session() {
    let site = Site::new(LockKind::Zookeeper).await;
    let wire = site.wire_with_session(BRIEF).await;
    let guard = take(&wire.locks, &site.name, LONG).await;
    wire.set(Network::Cut);
    wire.set(Network::Working);
    assert!(site.locks.try_lock(&site.name, BRIEF * 5 / 4, LONG).await.unwrap().is_none());
    assert!(!guard.is_lost());

    wire.set(Network::Cut);
    site.until_free().await;
    assert!(guard.is_lost(), "the holder must know before the server lets the lock go");
    wire.set(Network::Working);
    assert!(!is_taken(&wire.locks, &site.name).await, "the expired client is replaced");
}

#[tokio::test]
async fn a_waiter_removes_a_node_that_its_own_session_left_behind_and_no_other() {
    let site = Site::new(LockKind::Zookeeper).await;
    let (backend, claim) = (site.locks.backend(), Claim::new(&site.name, LONG));
    backend.acquire(&claim).await.unwrap();
    // A release under another name makes the client forget the node, and leaves it standing.
    backend.withdraw(&Claim { name: format!("{}-other", site.name), ..claim }).await;
    let stray = queue(&site).await;

    assert!(site.client().await.try_lock(&site.name, BRIEF, LONG).await.unwrap().is_none());
    assert_eq!((stray.len(), &queue(&site).await), (1, &stray));
    let _guard = take(&site.locks, &site.name, LONG).await;
    assert!(site.locks.try_lock(&site.name, BRIEF, LONG).await.unwrap().is_none());
}
