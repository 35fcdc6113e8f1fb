//! Each tick runs once, whatever the lock, the clocks and the deaths.

use boxoffice::{
    jobs::lock_name,
    lab::cluster::Signal,
    shop::{LOCK_TIMEOUT, LockKind},
};
use chrono::{DateTime, TimeDelta};
use hyper::Method;

use super::{JOB, Office};
use crate::support::*;

const THREE: [&str; 3] = ["a", "b", "c"];

/// Only the servers that this lock needs are configured.
async fn three_instances(site: &Site) -> Office {
    let (mut office, address) = (Office::new().await, site.address());
    match site.kind {
        LockKind::Postgres => {}
        LockKind::Redis => office.addresses.redis_url = Some(address),
        // Another database of that server, because the jobs' lock names are the same.
        LockKind::RedisSetnx => office.addresses.redis_url = Some(address + "/1"),
        LockKind::Redlock => office.addresses.redlock_urls = Some(address),
        LockKind::Zookeeper => office.addresses.zookeeper_url = Some(address),
    }
    office.start(&THREE, &["--job-lock", &site.backend_flag()]).await;
    office
}

/// Blocks the job on a table, kills its instance, and returns when and which.
async fn kill_in_mid_run(office: &mut Office) -> (DateTime<chrono::Utc>, String) {
    let url = office.addresses.database_url.as_ref().unwrap();
    let blocker = boxoffice::store::connect(url).await.unwrap();
    blocker.batch_execute("BEGIN; LOCK TABLE orders").await.unwrap();
    let blocked = "SELECT FROM pg_locks JOIN pg_database ON database = oid
                   WHERE NOT granted AND datname = current_database()";
    until("a blocked run", async || !office.db.query(blocked, &[]).await.unwrap().is_empty()).await;
    let run = office.runs(JOB, DateTime::UNIX_EPOCH).await.pop().unwrap();
    assert_eq!(run.finished_at, None);
    office.instances.iter_mut().find(|instance| instance.name() == run.instance).unwrap().crash();
    let killed_at = office.now().await;
    blocker.batch_execute("ROLLBACK").await.unwrap();
    (killed_at, run.instance)
}

#[tokio::test]
async fn each_tick_runs_once_on_three_instances_also_across_a_kill() {
    on_every_backend(async |site| {
        let mut office = three_instances(&site).await;
        office.next_runs(JOB, 3).await;

        // All three lose the race for a while, and none of them complains.
        let locks = office.addresses.locks(site.kind, LOCK_TIMEOUT).await.unwrap();
        let guard = take(&locks, &lock_name(JOB), LONG).await;
        office.assert_a_tick_passes_with_no_run().await;
        guard.release().await.unwrap();
        for log in office.instances.iter().map(|instance| instance.log()) {
            assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
        }

        let (killed_at, victim) = kill_in_mid_run(&mut office).await;
        let runs = office.next_runs(JOB, 2).await;
        let takeover = (runs[0].started_at - killed_at).to_std().unwrap();
        println!("{:?}: another instance took over after {takeover:?}", site.kind);
        assert!(takeover < 2 * LOCK_TIMEOUT, "one lease, and as long again for a busy machine");
        assert!(runs.iter().all(|run| run.instance != victim));
        assert_eq!(office.repeats().await, []);
    })
    .await;
}

#[tokio::test]
async fn with_the_lock_but_no_claim_a_tick_runs_on_several_instances() {
    let mut office = Office::new().await;
    office
        .execute(
            "CREATE FUNCTION forget_claim() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
             CREATE TRIGGER no_claim BEFORE UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION forget_claim()",
        )
        .await;
    office.start(&THREE, &[]).await;
    until("a tick on two instances", async || {
        office.repeats().await.iter().any(|(_, instances)| *instances > 1)
    })
    .await;
}

#[tokio::test]
async fn an_instance_whose_clock_is_minutes_ahead_runs_no_tick_early_or_twice() {
    let (mut office, (binary, _folder)) = (Office::new().await, clock_ahead().await);
    office.start_as(&binary, &["ahead"], &[]).await;
    let reply = office.api(0).call(Method::GET, "/healthz", None).await.unwrap();
    let its_time = DateTime::parse_from_rfc2822(reply.header("date").unwrap()).unwrap();
    assert!(its_time > office.now().await + TimeDelta::minutes(9));

    office.next_runs(JOB, 2).await;
    office.start(&["b", "c"], &[]).await;
    office.next_runs(JOB, 2).await;
    office.instances[0].signal(Signal::SIGTERM);
    assert_eq!(office.instances[0].exit_code().await.unwrap(), Some(0));
    // Had it claimed a tick of the future, the others would now have nothing to run.
    office.next_runs(JOB, 1).await;
    let runs = office.runs(JOB, DateTime::UNIX_EPOCH).await;
    assert!(runs.iter().all(|run| run.tick <= run.started_at));
    assert_eq!(office.repeats().await, []);
}
