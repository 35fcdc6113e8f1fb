//! What the strategies' timelines show.

use boxoffice::{
    lab::{
        api::Api,
        cluster::{Cluster, Plan},
        stage::{LONG_LEASE, MAX_STEPS, Stage},
        timeline::draw,
    },
    strategy::{self, Point, Safety, Strategy},
};

use crate::BINARY;

const A: usize = 0;
const B: usize = 1;

async fn lab(strategies: &[&Strategy]) -> (Cluster, Api) {
    let cluster = Cluster::start(Plan::new(BINARY, 1).serving(strategies)).await.unwrap();
    let api = cluster.apis().unwrap().remove(0);
    (cluster, api)
}

async fn two_buyers(api: &Api, name: &str, tickets: u32) -> Stage {
    let lock = strategy::find(name).unwrap().lock;
    let mut stage = Stage::new(api, "Concert", tickets, name, lock).await.unwrap();
    for buyer in ["A", "B"] {
        stage.enter(buyer, api, name, Some(LONG_LEASE)).await.unwrap();
    }
    stage
}

async fn play(stage: &mut Stage, buyers: &[usize]) {
    for &buyer in buyers {
        stage.step(buyer).await.unwrap();
        stage.follow_postgres_waiters().await.unwrap();
    }
}

#[tokio::test]
async fn every_strategy_shows_its_guard_with_values_and_beliefs_that_are_true() {
    let (_cluster, api) = lab(strategy::ALL).await;
    for (name, guard) in [
        ("none", "UPDATE events SET remaining = 0 WHERE"),
        ("mutex", "mutex.lock()"),
        ("optimistic", "AND version = 0"),
        ("row-lock", "FOR UPDATE"),
        ("redis-lock", "AND fence = 1"),
        ("atomic", "AND remaining >= 1"),
        ("batch", "sell to A and ask about B"),
        ("redis-setnx", "NX PX 300000"),
        ("db-lock", "INSERT INTO locks"),
        ("redlock", "5 × EVALSHA"),
        ("zookeeper", "create -e -s"),
        ("advisory-lock", "pg_advisory_xact_lock"),
        ("serializable", "BEGIN ISOLATION LEVEL SERIALIZABLE"),
        ("redis-gate", "EVALSHA <add>"),
    ] {
        let mut stage = two_buyers(&api, name, 1).await;
        play(&mut stage, &[A, B].repeat(MAX_STEPS)).await;
        let (lines, drawn) = (&stage.moments, draw(&stage.moments));
        assert!(lines.iter().any(|line| line.action.contains(guard)), "{drawn}");
        assert!(!drawn.contains('$'), "{drawn}");
        for line in lines.iter().filter(|line| line.point == Some(Point::Read)) {
            let is_true = line.belief.contains(&format!("see {} left", line.remaining));
            assert!(is_true || name == "batch", "{drawn}");
        }
        let winners = lines.iter().filter(|line| line.belief == "I have a ticket").count() as i64;
        assert_eq!(winners, lines.last().unwrap().sold, "{drawn}");
        assert_eq!(winners > 1, strategy::find(name).unwrap().safety == Safety::Unsafe, "{drawn}");
    }
}

#[tokio::test]
async fn a_statement_that_waits_and_then_fails_is_shown_once_with_the_error() {
    let (_cluster, api) = lab(&[]).await;
    let mut stage = two_buyers(&api, "serializable", 1).await;
    play(&mut stage, &[A, B, A, B, A]).await;
    let [.., wait, commit, failure] = &stage.moments[..] else { panic!("too few lines") };
    assert_eq!(wait.point, Some(Point::Blocked));
    assert!(wait.action.starts_with("UPDATE events SET remaining = 0"), "{wait:?}");
    assert_eq!([&commit.action, &failure.action], ["COMMIT", "(the wait ends); ROLLBACK"]);
    assert!(failure.belief.contains("could not serialize"), "{failure:?}");
}

#[tokio::test]
async fn two_buyers_of_one_instance_share_one_commit_of_the_batch() {
    let (_cluster, api) = lab(&[]).await;
    let mut stage = two_buyers(&api, "batch", 2).await;
    play(&mut stage, &[A, B, A, A, A, B]).await;
    let sent: Vec<_> = stage.moments.iter().filter(|line| line.sql.is_some()).collect();
    assert_eq!(sent.len(), 1, "{}", draw(&stage.moments));
    assert!(sent[0].action.ends_with("boxoffice_commit(… sell to A and sell to B …)"));
    assert_eq!((sent[0].sold, sent[0].version), (2, 1));
    assert!(stage.actors.iter().all(|buyer| buyer.state.outcome.as_deref() == Some("sold")));
}

#[tokio::test]
async fn the_fence_alone_refuses_a_stale_holder_and_only_once_a_newer_one_has_claimed_it() {
    let (_cluster, api) = lab(&[]).await;
    for (rival_steps, end, fence) in [(2, Point::Rejected, 2), (1, Point::Committed, 1)] {
        let mut stage = two_buyers(&api, "db-lock", 1).await;
        play(&mut stage, &[A, A]).await;
        assert!(stage.end_lease(A).await.unwrap());
        play(&mut stage, &[B].repeat(rival_steps)).await;
        assert_eq!(stage.moments.last().unwrap().version, 0);
        play(&mut stage, &[A, A]).await;

        let [.., write, release] = &stage.moments[..] else { panic!("too few lines") };
        assert_eq!((write.point, write.fence), (Some(end), fence));
        assert!(write.action.ends_with("AND fence = 1") && !write.action.contains("version"));
        assert_eq!(release.belief, "the lock was no longer mine, so I left it alone");
        assert_eq!(release.holders, ["B"]);
    }
}

#[tokio::test]
async fn an_oversell_after_a_lease_ran_out_has_that_as_its_cause() {
    let (_cluster, api) = lab(&[strategy::find("redis-setnx").unwrap()]).await;
    let mut stage = two_buyers(&api, "redis-setnx", 1).await;
    play(&mut stage, &[A, A]).await;
    stage.end_lease(A).await.unwrap();
    play(&mut stage, &[B, B, A, B]).await;
    stage.mark_oversell();
    let cause = stage.moments.iter().find(|line| line.cause).unwrap();
    assert_eq!(cause.action, "A's lease runs out");
    assert!(stage.moments.last().unwrap().damage);
}
