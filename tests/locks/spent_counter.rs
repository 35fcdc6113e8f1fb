//! A ZooKeeper lock that has been taken 2^31 times. The server is given a log that says so.

use boxoffice::lab::cluster::Process;
use futures_util::future::join_all;
use zookeeper_client::Client;

use crate::support::*;

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32).to_be_bytes(), bytes].concat()
}

/// A log entry that creates a lasting node, open to all, and sets its parent's counter.
fn logged_create(zxid: i64, path: &str, parent_counter: i32) -> Vec<u8> {
    let (long, int) = (|n: i64| n.to_be_bytes().to_vec(), |n: i32| n.to_be_bytes().to_vec());
    let (session, request, time, create) = (long(1), int(1), long(0), int(1));
    let open_to_all = [int(1), int(31), sized(b"world"), sized(b"anyone")].concat();
    let (data, ephemeral) = (sized(b""), vec![0]);
    let header = [session, request, long(zxid), time, create].concat();
    let body = [sized(path.as_bytes()), data, open_to_all, ephemeral, int(parent_counter)].concat();
    let transaction = [header, body].concat();
    let (a, b) = transaction.iter().fold((1, 0), |(a, b), byte| {
        let a = (a + i64::from(*byte)) % 65_521;
        (a, (b + a) % 65_521)
    });
    let (adler32, end) = (long(b << 16 | a), b"B".to_vec());
    [adler32, sized(&transaction), end].concat()
}

#[tokio::test]
async fn no_rival_runs_beside_the_holder_and_waiters_still_take_turns() {
    let mut server = Process::zookeeper().await.unwrap();
    server.crash();
    let header = [&b"ZKLG"[..], &2_i32.to_be_bytes(), &[0; 8]].concat();
    let log = [header, logged_create(0x100, "/old", -1), logged_create(0x101, "/old/x", i32::MAX)];
    std::fs::write(server.folder().join("data/version-2/log.100"), log.concat()).unwrap();
    server.restart().await.unwrap();

    let lock = |wait, script| {
        let words = [
            BINARY,
            "lock",
            "--backend",
            "zookeeper",
            "--wait",
            wait,
            "old",
            "--",
            "sh",
            "-c",
            script,
        ];
        Program::start(&words, &[("ZOOKEEPER_URL", &server.url)])
    };
    let mut holder = lock("0s", HOLD);
    holder.line().await;
    let nodes = Client::connect(&server.url).await.unwrap().list_children("/old").await.unwrap();
    assert!(nodes.iter().any(|node| node.ends_with("__lock__2147483647")), "{nodes:?}");

    let mut rivals: Vec<Program> = (0..20).map(|_| lock("0s", "true")).collect();
    join_all(rivals.iter_mut().map(|rival| rival.ends_with(75, "held by someone else"))).await;

    let folder = tempfile::tempdir().unwrap();
    let alone =
        format!("cd '{}' && mkdir mine && sleep 0.05 && rmdir mine", folder.path().display());
    let mut waiters: Vec<Program> = (0..8).map(|_| lock("1min", &alone)).collect();
    holder.send("\n").await;
    holder.ends_with(0, "").await;
    join_all(waiters.iter_mut().map(|waiter| waiter.ends_with(0, ""))).await;
}
