//! Throwaway clusters are private and durable, and leave nothing behind.

use std::{process::Stdio, time::Duration};

use boxoffice::{
    backends::Server,
    domain::{Event, Order},
    lab::cluster::{Cluster, Plan, Signal},
    lock::RedisLink,
};
use nix::{sys::signal::kill, unistd::Pid};
use serde_json::json;
use sysinfo::{ProcessRefreshKind, ProcessStatus, RefreshKind, System};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    time::{sleep, timeout},
};

use crate::{BINARY, boxoffice};

/// Each live process and its parent.
fn processes() -> Vec<(u32, u32)> {
    let bare = RefreshKind::nothing().with_processes(ProcessRefreshKind::nothing().without_tasks());
    let system = System::new_with_specifics(bare).unwrap();
    let live =
        system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    live.filter_map(|process| Some((process.pid().as_u32(), process.parent()?.as_u32()))).collect()
}

/// Signals a demo in the middle of its sales, waits until its servers have gone, and counts the
/// files that it left.
async fn files_left_after(signal: Signal) -> usize {
    let temporary = tempfile::tempdir().unwrap();
    let mut demo =
        boxoffice("demo").env("TMPDIR", temporary.path()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(demo.stderr.take().unwrap()).lines();
    while !progress.next_line().await.unwrap().unwrap().starts_with("Sending") {}

    let pid = demo.id().unwrap();
    let servers: Vec<u32> =
        processes().into_iter().filter(|(_, parent)| *parent == pid).map(|(id, _)| id).collect();
    assert_eq!(servers.len(), 11, "Postgres, six Redis servers, ZooKeeper and three instances");
    kill(Pid::from_raw(pid as i32), signal).unwrap();
    assert!(!demo.wait().await.unwrap().success());

    let all_gone = async {
        while processes().iter().any(|(id, _)| servers.contains(id)) {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(30), all_gone).await.expect("a server outlived the demo");
    temporary.path().read_dir().unwrap().count()
}

#[tokio::test]
async fn ctrl_c_leaves_no_process_and_no_file() {
    assert_eq!(files_left_after(Signal::SIGINT).await, 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn servers_end_even_if_the_launcher_is_killed() {
    assert!(
        files_left_after(Signal::SIGKILL).await > 0,
        "the files were not where the other test looks"
    );
}

#[tokio::test]
async fn servers_need_their_passwords_and_postgres_is_durable() {
    let cluster = Cluster::start(Plan { servers: vec![Server::Redis], ..Plan::new(BINARY, 0) })
        .await
        .unwrap();
    let guess = |url: &str| {
        let mut url = url::Url::parse(url).unwrap();
        url.set_password(Some("guess")).unwrap();
        url.to_string()
    };
    assert!(boxoffice::store::connect(&guess(&cluster.postgres.url)).await.is_err());
    let redis = RedisLink::new(&guess(&cluster.redis.as_ref().unwrap().url)).unwrap();
    assert!(redis.command::<()>(&redis::cmd("PING")).await.is_err());

    let db = boxoffice::store::connect(&cluster.postgres.url).await.unwrap();
    let expected = [
        ("fsync", "on"),
        ("synchronous_commit", "on"),
        ("full_page_writes", "on"),
        ("listen_addresses", "127.0.0.1"),
    ];
    for (setting, value) in expected {
        let actual: String =
            db.query_one("SELECT current_setting($1)", &[&setting]).await.unwrap().get(0);
        assert_eq!(actual, value, "{setting}");
    }
}

#[tokio::test]
async fn a_data_dir_keeps_its_sales_and_serves_one_cluster_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let plan = Plan { data_dir: Some(folder.path().join("my data")), ..Plan::new(BINARY, 1) };
    let first = Cluster::start(plan.clone()).await.unwrap();
    let api = &first.apis().unwrap()[0];
    let event: Event = api.post("/events", json!({"name": "kept", "capacity": 5})).await.unwrap();
    let order: Order =
        api.post(&format!("/events/{}/purchases", event.id), json!({"buyer": "a"})).await.unwrap();

    let refused = Cluster::start(plan.clone()).await.err().unwrap();
    assert!(refused.to_string().contains("already exists"), "{refused}");
    drop(first);

    let second = Cluster::start(plan).await.unwrap();
    assert_eq!(second.apis().unwrap()[0].orders(event.id).await.unwrap(), [order]);
}
