//! Throwaway clusters are private and durable, and leave nothing behind.

use std::{fs, os::unix::fs::symlink, process::Stdio, time::Duration};

use boxoffice::{
    domain::{Event, Order},
    lab::cluster::{Cluster, Plan, Signal},
    lock::RedisLink,
    shop::Server,
};
use nix::{sys::signal::kill, unistd::Pid};
use serde_json::json;
use sysinfo::{ProcessRefreshKind, ProcessStatus, RefreshKind, System};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::{sleep, timeout},
};

use crate::{BINARY, boxoffice, printed, stderr};

/// Each live process and its parent.
fn processes() -> Vec<(u32, u32)> {
    let bare = RefreshKind::nothing().with_processes(ProcessRefreshKind::nothing().without_tasks());
    let system = System::new_with_specifics(bare).unwrap();
    let live =
        system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    live.filter_map(|process| Some((process.pid().as_u32(), process.parent()?.as_u32()))).collect()
}

/// Signals a demo in the middle of its sales, waits until its servers have gone, and returns its
/// temporary directory.
async fn left_after(signal: Signal) -> TempDir {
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
    temporary
}

fn entries(folder: &TempDir) -> usize {
    folder.path().read_dir().unwrap().count()
}

/// A demo of these strategies, or of all, on one instance.
fn demo(flags: &str) -> Command {
    boxoffice(&format!("demo --json --instances 1 {flags}"))
}

#[tokio::test]
async fn ctrl_c_leaves_no_process_and_no_file() {
    assert_eq!(entries(&left_after(Signal::SIGINT).await), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn servers_end_if_the_launcher_is_killed_and_the_next_run_clears_only_their_folders() {
    let temporary = left_after(Signal::SIGKILL).await;
    assert_eq!(entries(&temporary), 11);
    fs::create_dir(temporary.path().join("boxoffice-notes")).unwrap();

    let mut up = boxoffice("up --instances 1 --listen 127.0.0.1:0");
    let mut up = up.env("TMPDIR", temporary.path()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(up.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    assert_eq!(entries(&temporary), 1 + 9, "the notes, and the folders of the new servers");

    printed(&demo("--strategy batch").env("TMPDIR", temporary.path()).output().await.unwrap(), 0);
    assert_eq!(entries(&temporary), 1 + 9, "those of a launcher that still runs must stay");
    kill(Pid::from_raw(up.id().unwrap() as i32), Signal::SIGINT).unwrap();
    up.wait().await.unwrap();
    assert_eq!(entries(&temporary), 1);
}

#[tokio::test]
async fn a_server_that_fails_to_start_costs_only_its_own_row_unless_it_was_asked_for() {
    let no_jars = tempfile::tempdir().unwrap();
    let run = async |flags| {
        demo(flags).env("BOXOFFICE_ZOOKEEPER_CLASSPATH", no_jars.path()).output().await.unwrap()
    };
    let output = run("").await;
    let rows = printed(&output, 0);
    let has_row = |name| rows.as_array().unwrap().iter().any(|row| row["strategy"] == name);
    assert!(has_row("redlock") && !has_row("zookeeper"));
    assert!(stderr(&output).contains("Leaving out `zookeeper`. ZooKeeper did not start"));

    let output = run("--strategy batch zookeeper").await;
    assert_eq!(output.status.code(), Some(2));
    assert!(stderr(&output).contains("ZooKeeper did not start"), "{}", stderr(&output));
}

/// On macOS every test runs on the real thing.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn zookeeper_is_found_in_homebrews_layout() {
    let prefix = tempfile::tempdir().unwrap();
    let lib = prefix.path().join("opt/zookeeper/libexec/lib");
    fs::create_dir_all(&lib).unwrap();
    let run = async || {
        let mut demo = demo("--strategy zookeeper");
        demo.env_remove("BOXOFFICE_ZOOKEEPER_CLASSPATH").env("HOMEBREW_PREFIX", prefix.path());
        demo.output().await.unwrap()
    };
    assert_eq!(run().await.status.code(), Some(2), "it should look there, and find no jar yet");
    symlink("/usr/share/java/zookeeper.jar", lib.join("zookeeper.jar")).unwrap();
    assert_eq!(printed(&run().await, 0)[0]["strategy"], "zookeeper");
}

#[tokio::test]
async fn of_two_that_start_together_on_a_new_data_dir_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let plan = Plan { data_dir: Some(folder.path().join("new")), ..Plan::new(BINARY, 1) };
    match tokio::join!(Cluster::start(plan.clone()), Cluster::start(plan)) {
        (Ok(_), Err(error)) | (Err(error), Ok(_)) => {
            assert!(format!("{error:#}").contains("another boxoffice is using it"), "{error:#}");
        }
        (first, second) => panic!("{:?}", (first.err(), second.err())),
    }
}

#[tokio::test]
async fn instances_can_lock_on_an_ensemble() {
    let plan = Plan { servers: vec![Server::ZooKeeper], ensemble: true, ..Plan::new(BINARY, 1) };
    let mut cluster = Cluster::start(plan).await.unwrap();
    let (api, ensemble) = (cluster.apis().unwrap().remove(0), cluster.ensemble.as_mut().unwrap());
    let follower = ensemble.follower().await.unwrap();
    ensemble.servers[follower].crash();
    let event = json!({"name": "three", "capacity": 1, "strategy": "zookeeper"});
    let event: Event = api.post("/events", event).await.unwrap();
    let purchases = format!("/events/{}/purchases", event.id);
    api.post::<Order>(&purchases, json!({"buyer": "a"})).await.unwrap();
    ensemble.servers[follower].restart().await.unwrap();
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
    assert!(format!("{refused:#}").contains("another boxoffice is using it"), "{refused:#}");
    drop(first);

    let second = Cluster::start(plan).await.unwrap();
    assert_eq!(second.apis().unwrap()[0].orders(event.id).await.unwrap(), [order]);
}
