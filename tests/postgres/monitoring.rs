//! Alerts, the metrics that they rest on, and jobs under a clock that jumps.

use std::{env, process::Command};

use hyper::Method;
use serde_json::json;

use crate::{site::*, support::*};

const OVERDUE: &str = r#"job_overdue_seconds{job_name="expire-holds"}"#;

#[test]
fn the_alert_rules_pass_their_tests() {
    let path = format!("{}:target/tools", env::var("PATH").unwrap());
    let mut promtool = Command::new("promtool");
    let tested =
        promtool.env("PATH", path).args(["test", "rules", "deploy/alerts.test.yml"]).output();
    let tested = tested.expect("this test needs promtool: run `scripts/install test`");
    assert!(
        tested.status.success(),
        "{}",
        String::from_utf8_lossy(&[tested.stdout, tested.stderr].concat())
    );
}

#[tokio::test]
async fn the_series_in_the_alerts_tests_are_there_from_the_start() {
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let text = cluster.apis().unwrap()[0].call(Method::GET, "/metrics", None).await.unwrap().text();
    let quoted = include_str!("../../deploy/alerts.test.yml").split('\'');
    let series: Vec<&str> = quoted.filter(|part| part.starts_with("boxoffice_")).collect();
    assert!(series.len() > 5);
    for series in series {
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap();
        // Prometheus adds `instance`.
        let labels: Vec<_> =
            labels.split(", ").filter(|label| !label.starts_with("instance")).collect();
        assert!(text.contains(&format!("{name}{{{}}} ", labels.join(","))), "{series} in\n{text}");
    }
    assert!(!text.contains("{job=") && !text.contains("{instance="), "Prometheus owns these");
}

#[tokio::test]
async fn a_job_that_nobody_runs_shows_on_every_instance() {
    let mut cluster = start(plan(1, &["--no-jobs"])).await;
    let api = &cluster.apis().unwrap()[0];
    execute(&mut connect(&cluster).await, "UPDATE jobs SET last_tick = now() - interval '1 hour'")
        .await;
    assert!(metric(api, OVERDUE).await > 3500.0);
    let _runner = instance(&cluster.postgres.url, &[]).await;
    eventually("it has run", async || metric(api, OVERDUE).await < 60.0).await;

    cluster.postgres.crash();
    let text = api.call(Method::GET, "/metrics", None).await.unwrap().text();
    assert!(text.contains("boxoffice_sales_total{") && !text.contains(OVERDUE));
}

#[tokio::test]
async fn jobs_go_on_after_the_databases_clock_has_run_fast() {
    let mut cluster = start(plan(1, &[])).await;
    let show = Show::new(&cluster, "batch", 1).await.with(json!({"hold_seconds": 1})).await;
    let db = connect(&cluster).await;
    eventually("a job has run", async || value(&db, "SELECT EXISTS (TABLE job_runs)").await).await;
    cluster.instances[0].crash();
    let stamped_an_hour_ahead = "
        UPDATE jobs SET last_tick = last_tick + interval '1 hour';
        UPDATE job_runs SET tick = tick + interval '1 hour';
        DELETE FROM locks;
        INSERT INTO locks VALUES ('boxoffice:job:expire-holds', 'dead', 1, now() + interval '1 hour'),
                                 ('backup', 'another program', 1, now() + interval '1 hour')";
    db.batch_execute(stamped_an_hour_ahead).await.unwrap();
    cluster.instances[0].restart().await.unwrap();

    eventually("a hold is placed", async || show.hold(0, "ana", 1).await.status == 201).await;
    show.until_counts((1, 0, 0)).await;
    assert!(value::<bool>(&db, "SELECT bool_and(tick <= now()) FROM job_runs").await);
    let kept = "SELECT expires_at > now() + interval '50 min' FROM locks WHERE name = 'backup'";
    assert!(value::<bool>(&db, kept).await);
}
