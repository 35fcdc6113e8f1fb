//! Servers that cannot keep the locks are refused at the start, with the cause.

use boxoffice::{
    lab::{cluster::Process, proxy::Proxy},
    lock::RedisLink,
};
use redis::cmd;

use crate::support::*;

fn lock(backend: &str, variable: &str, address: &str) -> Program {
    let words = [BINARY, "lock", "--backend", backend, "name", "--", "true"];
    Program::start(&words, &[(variable, address)])
}

async fn lock_and_serve_refuse(backend: &str, variable: &str, address: &str, cause: &str) {
    let cluster = servers().await;
    let variables = [(variable, address), ("DATABASE_URL", &cluster.postgres.url)];
    let serve = Program::start(&[BINARY, "serve", "--listen", "127.0.0.1:0"], &variables);
    for mut program in [lock(backend, variable, address), serve] {
        let (exit_code, errors) = program.end().await;
        assert_eq!(exit_code, Some(2), "{errors}");
        assert!(errors.contains(variable) && errors.contains(cause), "{errors}");
    }
}

async fn ask(server: &Process, words: &[&str]) -> String {
    RedisLink::new(&server.url).unwrap().command(cmd(words[0]).arg(&words[1..])).await.unwrap()
}

#[tokio::test]
async fn one_server_is_not_three_for_redlock_under_any_names() {
    let redis = Process::redis("").await.unwrap();
    let databases = [0, 1, 2].map(|database| format!("{}/{database}", redis.url));
    let proxies = [Proxy::to(redis.port()).await.unwrap(), Proxy::to(redis.port()).await.unwrap()];
    let ports =
        [redis.url.clone(), proxies[0].in_front_of(&redis.url), proxies[1].in_front_of(&redis.url)];
    for urls in [databases, ports] {
        lock_and_serve_refuse("redlock", "REDLOCK_URLS", &urls.join(","), "different servers")
            .await;
    }
}

#[tokio::test]
async fn a_primary_and_its_replica_are_not_two_for_redlock() {
    let primary = Process::redis("repl-diskless-sync-delay 0").await.unwrap();
    let password = url::Url::parse(&primary.url).unwrap().password().unwrap().to_owned();
    let settings = format!("replicaof 127.0.0.1 {}\nmasterauth {password}", primary.port());
    let (replica, third) = tokio::try_join!(Process::redis(&settings), Process::redis("")).unwrap();
    until("replication", async || ask(&replica, &["INFO"]).await.contains("link_status:up")).await;
    let urls = [&*primary.url, &replica.url, &third.url].join(",");
    lock_and_serve_refuse("redlock", "REDLOCK_URLS", &urls, "its replica").await;
}

/// A Redis Cluster whose slots are shared evenly.
async fn redis_cluster(shards: usize) -> Vec<Process> {
    let mut nodes: Vec<Process> = Vec::new();
    // A node also listens 10,000 above its port, where something else may be.
    until("the nodes", async || {
        nodes.extend(Process::redis("cluster-enabled yes").await);
        nodes.len() == shards
    })
    .await;
    let slots: Vec<String> = (0..16_384).map(|slot| slot.to_string()).collect();
    for (node, slots) in nodes.iter().zip(slots.chunks(slots.len() / shards)) {
        let words = ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str));
        ask(node, &words.collect::<Vec<_>>()).await;
        ask(node, &["CLUSTER", "MEET", "127.0.0.1", &nodes[0].port().to_string()]).await;
    }
    let is_whole = async || ask(&nodes[0], &["CLUSTER", "INFO"]).await.contains("cluster_state:ok");
    until("a whole cluster", is_whole).await;
    nodes
}

#[tokio::test]
async fn a_redis_cluster_is_refused_unless_one_shard_has_every_key() {
    let (two, one) = tokio::join!(redis_cluster(2), redis_cluster(1));
    for backend in ["redis", "redis-setnx"] {
        lock_and_serve_refuse(backend, "REDIS_URL", &two[0].url, "Redis Cluster").await;
        lock(backend, "REDIS_URL", &one[0].url).ends_with(0, "").await;
    }
}
