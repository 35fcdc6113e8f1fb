//! A lock is a queue of ephemeral sequential nodes under `/NAME`, named as kazoo names them.
//!
//! ```text
//! <owner>__lock__0000000007     a writer, which holds the lock: nobody is before it
//! <owner>__rlock__0000000008    a reader, watching 7
//! <owner>__lock__0000000009     a writer, watching 8
//! ```
//!
//! Create a node, list the queue, and watch the nearest node that is in the way. A writer waits
//! for everyone before it, and a reader only for the writers. There is no lease: a node lasts
//! until it is deleted or its session expires. Commands are recorded as zkCli spells them.

use futures_util::future::try_join_all;
use zookeeper_client::{Acls, Client, CreateMode, Error, MultiWriteError, OneshotWatcher};

use super::names::{folder, is_familiar, prefix, sequence};
use crate::lock::{
    claim::Claim,
    transcript::{Sent, word},
};

/// Joins the queue, and returns the name of the new node.
pub async fn create(client: &Client, claim: &Claim) -> Result<String, Error> {
    let (folder, prefix) = (folder(&claim.name), prefix(claim));
    let path = format!("{folder}/{prefix}");
    let ephemeral = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    loop {
        record(claim, "create -e -s", &path);
        match client.create(&path, &[], &ephemeral).await {
            Err(Error::NoNode) => record(claim, "create", &folder),
            created => return Ok(format!("{prefix}{}", created?.1)),
        }
        // Not a container: kazoo makes sure of the folder once, and fails if it goes later.
        client.mkdir(&folder, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    }
}

/// The lock's contenders, first come first.
pub async fn queue(client: &Client, claim: &Claim) -> Result<Vec<String>, Error> {
    let folder = folder(&claim.name);
    record(claim, "ls", &folder);
    let mut nodes = match client.list_children(&folder).await {
        Err(Error::NoNode) => Vec::new(),
        listed => listed?,
    };
    nodes.retain(|node| sequence(node).is_some());
    // The counter has 32 bits. Once it is used up, its numbers repeat or turn negative.
    let is_in_order = |node| sequence(node).is_some_and(|n| (0..i32::MAX.into()).contains(&n));
    if nodes.iter().all(|node| is_familiar(node) && is_in_order(node)) {
        nodes.sort_by_cached_key(|node| sequence(node));
        return Ok(nodes);
    }
    by_creation(client, claim, nodes).await
}

pub async fn watch(client: &Client, claim: &Claim, path: &str) -> Result<OneshotWatcher, Error> {
    record(claim, "get -w", path);
    Ok(client.get_and_watch_data(path).await?.2)
}

pub async fn delete(client: &Client, claim: &Claim, path: &str) -> Result<(), Error> {
    record(claim, "delete", path);
    client.delete(path, None).await
}

/// Whether the node is still there, on the word of a quorum. A server that is cut off from the
/// others goes on answering reads and pings, so this is sent as a write that changes nothing.
pub async fn confirm(client: &Client, claim: &Claim, path: &str) -> Result<bool, Error> {
    record(claim, "multi check", path);
    let mut transaction = client.new_multi_writer();
    transaction.add_check_version(path, -1)?;
    match transaction.commit().await {
        Ok(_) => Ok(true),
        Err(MultiWriteError::OperationFailed { source: Error::NoNode, .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// The claim's node, if a create whose reply was lost has made one.
pub async fn find(client: &Client, claim: &Claim) -> Result<Option<String>, Error> {
    let folder = folder(&claim.name);
    // The session may have moved to a server that has not seen the create yet.
    record(claim, "sync", &folder);
    client.sync(&folder).await?;
    Ok(queue(client, claim).await?.into_iter().find(|node| node.starts_with(&claim.owner)))
}

/// Orders nodes by the transactions that made them. One with a strange name is some other
/// client's contender if it is ephemeral, and else just a folder.
async fn by_creation(
    client: &Client,
    claim: &Claim,
    nodes: Vec<String>,
) -> Result<Vec<String>, Error> {
    let folder = &folder(&claim.name);
    let stats = nodes.into_iter().map(|node| async move {
        let path = format!("{folder}/{node}");
        record(claim, "stat", &path);
        let stat = client.check_stat(&path).await?;
        let contender = stat.filter(|stat| stat.ephemeral_owner != 0 || is_familiar(&node));
        Ok::<_, Error>(contender.map(|stat| (stat.czxid, node)))
    });
    let mut dated: Vec<(i64, String)> = try_join_all(stats).await?.into_iter().flatten().collect();
    dated.sort_unstable();
    Ok(dated.into_iter().map(|(_, node)| node).collect())
}

fn record(claim: &Claim, command: &str, path: &str) {
    claim.record(|| Sent::line(format!("{command} {}", word(path.as_bytes()))));
}
