//! Servers that die or fall silent. The answer is a 503, never `sold_out`, and selling resumes.

use boxoffice::{
    domain::Verdict,
    lab::{
        api::Api,
        cluster::{Cluster, Process, Signal},
        load::Profile,
        proxy::{Network, Proxy},
    },
    shop::{Addresses, Server},
    strategy::Strategy,
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};

use crate::support::*;

async fn shows(cluster: &Cluster, strategies: &[&Strategy], capacity: i64) -> Vec<Show> {
    join_all(strategies.iter().map(|strategy| Show::new(cluster, strategy.name, capacity))).await
}

/// An instance that reaches Postgres and Redis through the proxy, if it is in front of them.
async fn instance_behind(cluster: &Cluster, proxy: &Proxy) -> (Process, Api) {
    let direct = cluster.addresses();
    let addresses = Addresses {
        database_url: direct.database_url.as_ref().map(|url| proxy.in_front_of(url)),
        redis_url: direct.redis_url.as_ref().map(|url| proxy.in_front_of(url)),
        ..direct
    };
    let instance =
        Process::instance(&plan(1, &["--no-jobs"]), "proxied", &addresses).await.unwrap();
    let api = Api::new(&instance.url, None).unwrap();
    (instance, api)
}

async fn assert_all_fail(shows: &[Show], on: usize, key: &str) {
    for reply in join_all(shows.iter().map(|show| show.buy_with_key(on, key))).await {
        assert_eq!(reply.status, 503, "{}", reply.outcome());
    }
}

async fn assert_all_resume(shows: &[Show], on: usize, key: &str, sold: i64) {
    for show in shows {
        assert_eq!(show.buy_patiently(on, key).await.status, 201);
        assert_eq!(show.counts().await.2, sold);
    }
}

#[tokio::test]
async fn orders_outlive_a_crash_of_everything_and_selling_resumes() {
    let mut cluster = start(plan(2, &[]).serving(&safe())).await;
    let shows = shows(&cluster, &safe(), 2).await;
    let orders = join_all(shows.iter().map(|show| show.buy_with_key(0, "before"))).await;

    cluster.postgres.crash();
    assert_all_fail(&shows, 1, "during").await;
    for (path, outcome) in
        [("/healthz", "ok"), ("/readyz", "unavailable"), ("/events", "unavailable")]
    {
        assert_eq!(shows[0].api(1).call(Method::GET, path, None).await.unwrap().outcome(), outcome);
    }
    cluster.postgres.restart().await.unwrap();
    for server in cluster.redis.iter_mut().chain(&mut cluster.workers) {
        server.restart().await.unwrap();
    }
    cluster.instances[0].restart().await.unwrap();
    assert_all_resume(&shows, 1, "during", 2).await;

    for (show, order) in shows.iter().zip(orders) {
        let replay = show.buy_with_key(0, "before").await;
        assert_eq!((&*replay.outcome(), replay.order()), ("replayed", order.order()));
    }
}

#[tokio::test]
async fn a_silent_postgres_gives_503_and_costs_no_connection_for_good() {
    let strategies = ["batch", "row-lock", "db-lock"].map(named);
    let cluster = start(plan(0, &[])).await;
    let proxy = Proxy::to(cluster.postgres.port()).await.unwrap();
    let (_instance, api) = instance_behind(&cluster, &proxy).await;
    let shows =
        join_all(strategies.map(|strategy| Show::on(vec![api.clone()], strategy.name, 5))).await;
    assert_all_resume(&shows, 0, "before", 1).await;

    proxy.set(Network::Silent);
    let crowd = join_all((0..15).map(|_| assert_all_fail(&shows, 0, "during")));
    let (_, ready) = tokio::join!(crowd, api.call(Method::GET, "/readyz", None));
    assert_eq!(ready.unwrap().outcome(), "unavailable");
    proxy.set(Network::Working);
    assert_all_resume(&shows, 0, "during", 2).await;
}

#[tokio::test]
async fn without_redis_only_its_own_strategies_stop() {
    let strategies: Vec<_> =
        safe().into_iter().filter(|strategy| strategy.needs == Server::Redis).collect();
    let mut cluster = start(plan(1, &[]).serving(&strategies)).await;
    let shows = shows(&cluster, &strategies, 5).await;
    let unaffected = Show::new(&cluster, "batch", 5).await;
    let redis = cluster.redis.as_mut().unwrap();
    assert_all_resume(&shows, 0, "before", 1).await;

    redis.signal(Signal::SIGSTOP);
    assert_all_fail(&shows, 0, "frozen").await;
    redis.signal(Signal::SIGCONT);
    assert_all_resume(&shows, 0, "frozen", 2).await;

    redis.crash();
    assert_all_fail(&shows, 0, "killed").await;
    assert_eq!(unaffected.buy(0, "ana", 1).await.outcome(), "placed");
    // Switching is the way out, and must work for the very next buyer.
    let switched = shows[0].clone().with(json!({"strategy": "batch"})).await;
    assert_eq!(switched.buy_with_key(0, "killed").await.outcome(), "placed");
    redis.restart().await.unwrap();
    assert_all_resume(&shows, 0, "killed", 3).await;
}

#[tokio::test]
async fn redlock_sells_without_two_servers_and_stops_without_three() {
    let redlock = named("redlock");
    let mut cluster = start(plan(2, &[]).serving(&[redlock])).await;
    let (apis, shows) = (cluster.apis().unwrap(), shows(&cluster, &[redlock], 5).await);
    let profile = Profile { tickets: 20, buyers: 40, connections: 8, ..Profile::default() };
    let faults: [fn(&mut Process); 2] = [|server| server.signal(Signal::SIGSTOP), Process::crash];
    for (round, fault) in (1..).zip(faults) {
        cluster.redlock[..2].iter_mut().for_each(fault);
        let row = flash_sale(&apis, redlock, &profile).await;
        assert_eq!((row.verdict, row.findings.sold), (Verdict::Correct, 20), "{row:?}");

        fault(&mut cluster.redlock[2]);
        assert_eq!(shows[0].buy(0, "ben", 1).await.outcome(), "unavailable");
        for server in &mut cluster.redlock[..3] {
            server.restart().await.unwrap();
        }
        assert_all_resume(&shows, 0, &format!("round-{round}"), round).await;
    }
}

#[tokio::test]
async fn a_lost_reply_is_unknown_only_at_the_commit_and_the_key_resolves_it() {
    let cluster = shared().await;
    let proxy = Proxy::to(cluster.postgres.port()).await.unwrap();
    let (_instance, api) = instance_behind(&cluster, &proxy).await;
    for strategy in safe() {
        let mut outcomes = Vec::new();
        // The status marks the write, which some strategies commit by itself.
        for markers in [[&b"\x09confirmed"[..]], [b"COMMIT\0"]] {
            let mut show = Show::new(&cluster, strategy.name, 1).await;
            show.apis.insert(1, api.clone());
            proxy.lose_next_reply_to(&markers);
            let outcome = show.buy_with_key(1, "key").await.outcome();
            proxy.lose_next_reply_to(&[]);
            let expected = if outcome == "unavailable" { "placed" } else { "replayed" };
            assert_eq!(show.buy_patiently(2, "key").await.outcome(), expected, "after {outcome}");
            assert_eq!(show.counts().await, (0, 0, 1));
            outcomes.push(outcome);
        }
        assert!(outcomes.contains(&"outcome_unknown".into()), "{outcomes:?}");
    }
}

#[tokio::test]
async fn a_job_is_unchanged_when_its_change_is_answered_unavailable() {
    let cluster = start(plan(0, &[])).await;
    let proxy = Proxy::to(cluster.postgres.port()).await.unwrap();
    let (_instance, api) = instance_behind(&cluster, &proxy).await;
    proxy.lose_next_reply_to(&[b"job_runs"]); // the history, which is read for the answer
    let pause = json!({"paused": true});
    let reply = api.call(Method::PATCH, "/jobs/expire-holds", Some(&pause)).await.unwrap();
    assert_eq!(reply.outcome(), "unavailable");
    assert_eq!(api.get::<Value>("/jobs").await.unwrap()["items"][0]["paused"], false);
}
