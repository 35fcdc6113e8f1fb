//! Choosing where a job runs, and seeing where it ran.

use boxoffice::store::jobs::{HISTORY, Run};
use chrono::DateTime;
use hyper::Method;
use serde_json::{Value, json};

use super::{JOB, Office};

async fn place(office: &Office, change: Value) -> Value {
    let reply = office.api(0).call(Method::PATCH, &format!("/jobs/{JOB}"), Some(&change)).await;
    reply.unwrap().json().unwrap()
}

#[tokio::test]
async fn a_job_is_pinned_paused_and_unpinned_with_no_restart() {
    let mut office = Office::new().await;
    office.start(&["a", "b", "c"], &[]).await;
    for name in ["b", "c"] {
        assert_eq!(place(&office, json!({"pinned_to": name})).await["pinned_to"], name);
        assert!(office.next_runs(JOB, 2).await.iter().all(|run| run.instance == name));
    }

    let paused = place(&office, json!({"paused": true})).await;
    assert_eq!((&paused["paused"], &paused["pinned_to"]), (&json!(true), &json!("c")));
    office.assert_a_tick_passes_with_no_run().await;

    office.instances[2].crash();
    place(&office, json!({"paused": false})).await;
    office.assert_a_tick_passes_with_no_run().await;
    assert_eq!(place(&office, json!({"pinned_to": null})).await["pinned_to"], Value::Null);
    office.next_runs(JOB, 1).await;
}

#[tokio::test]
async fn an_instance_with_no_jobs_runs_none() {
    let mut office = Office::new().await;
    office.start(&["idle"], &["--no-jobs"]).await;
    office.assert_a_tick_passes_with_no_run().await;
    office.start(&["worker"], &[]).await;
    assert!(office.next_runs(JOB, 1).await.iter().all(|run| run.instance == "worker"));
}

#[tokio::test]
async fn the_history_keeps_the_latest_runs_only() {
    let mut office = Office::new().await;
    office
        .execute(
            "INSERT INTO job_runs (job, tick, instance)
             SELECT 'expire-holds', now() - age * interval '1 hour', 'old' FROM generate_series(1, 150) age",
        )
        .await;
    office.start(&["new"], &[]).await;
    office.next_runs(JOB, 1).await;
    let kept = office.runs(JOB, DateTime::UNIX_EPOCH).await;
    // A run that is under way has not trimmed the history yet.
    assert!((HISTORY..=HISTORY + 1).contains(&(kept.len() as i64)));

    let jobs: Value = office.api(0).get("/jobs").await.unwrap();
    let job = jobs["items"].as_array().unwrap().iter().find(|job| job["name"] == JOB).unwrap();
    let history: Vec<Run> = serde_json::from_value(job["history"].clone()).unwrap();
    assert_eq!(history.len() as i64, HISTORY);
    assert!(history.is_sorted_by(|newer, older| newer.tick > older.tick));
    assert!(history.iter().any(|run| run.instance == "new" && run.result.is_some()));
}
