use std::sync::{Arc, LazyLock};

use boxoffice::{
    backends::Server,
    lab::{
        cluster::{Cluster, Plan},
        scenario::{self, Variant},
    },
};
use serde_json::{Value, json};

use crate::{BINARY, boxoffice, ends_with, json_of};

/// One run of all scenarios, which several tests look at.
static RUNS: LazyLock<Vec<Value>> =
    LazyLock::new(|| serde_json::from_value(json_of("scenario")).unwrap());

fn steps(name: &str, variant: &str) -> &'static [Value] {
    let run = RUNS.iter().find(|run| run["name"] == name && run["variant"] == variant);
    run.unwrap()["steps"].as_array().unwrap()
}

/// A timeline in short: `A:locked A:read B:blocked`.
fn plot(name: &str, variant: &str) -> String {
    let word =
        |step: &Value| Some(format!("{}:{}", step["actor"].as_str()?, step["point"].as_str()?));
    steps(name, variant).iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

fn damage(name: &str) -> &'static Value {
    steps(name, "broken").iter().find(|step| step["damage"] == true).unwrap()
}

fn without_zookeeper(arguments: &str) -> std::process::Command {
    let mut command = boxoffice(arguments);
    command.env("BOXOFFICE_ZOOKEEPER_CLASSPATH", "/no/such/zookeeper.jar");
    command
}

#[test]
fn every_scenario_is_violated_when_broken_and_not_when_fixed() {
    assert_eq!(RUNS.len(), 2 * 16);
    for scenario in scenario::ALL {
        for (variant, violated) in [("broken", true), ("fixed", false)] {
            let is_it = |run: &&Value| run["name"] == scenario.name && run["variant"] == variant;
            let run = RUNS.iter().find(is_it).unwrap();
            assert_eq!(run["violated"], violated, "{run}");
            let marked = steps(scenario.name, variant).iter().filter(|step| step["damage"] == true);
            assert_eq!(marked.count(), usize::from(violated), "{run}");
        }
    }
}

#[test]
fn a_decrement_goes_below_zero_and_a_lost_update_looks_right() {
    let stock = |name| json!([damage(name)["remaining"], damage(name)["sold"]]);
    assert_eq!(stock("check-then-decrement"), json!([-1, 2]));
    assert_eq!(stock("lost-update"), json!([0, 2]));
}

#[test]
fn each_failure_and_each_fix_happens_for_the_reason_that_it_teaches() {
    // The scenario, the heart of its broken timeline, and that of its fixed one.
    let plots = [
        ("check-then-decrement", "A:read B:read A:committed", "A:committed A:answered B:rejected"),
        ("lost-update", "A:written B:blocked A:committed B:written", "B:blocked A:written"),
        ("mutex-two-instances", "A:read B:locked B:read", "A:read B:blocked"),
        (
            "unlock-before-commit",
            "A:released B:locked B:read A:committed",
            "A:committed A:released",
        ),
        ("crash-without-expiry", "A:locked B:blocked", "A:locked B:blocked B:locked"),
        ("wrong-owner-delete", "B:read A:released C:locked", "B:read A:released C:blocked"),
        ("check-then-delete", "A:checked B:locked B:read A:released", "B:read A:released"),
        ("lease-too-short", "A:read B:locked", "A:read B:blocked"),
        ("frozen-holder", "B:answered A:committed", "B:answered A:rejected"),
        ("fence-at-write-only", "B:read A:committed A:released B:committed", "B:read A:rejected"),
        ("redis-failover", "A:read B:locked", "A:read B:blocked"),
        ("redlock-restart", "B:answered A:committed", "B:answered A:rejected"),
        ("zookeeper-session-expiry", "B:answered A:committed", "B:answered A:rejected"),
        ("self-deadlock", "B:blocked A:blocked", "B:blocked A:locked A:read"),
        ("duplicate-job", "B:locked B:committed", "B:locked B:checked B:released"),
        ("retry-after-timeout", "A:committed A:committed", "A:committed A:answered"),
    ];
    for (name, broken, fixed) in plots {
        for (variant, heart) in [("broken", broken), ("fixed", fixed)] {
            let plot = plot(name, variant);
            assert!(plot.contains(heart), "{name}, {variant}: {plot}");
        }
    }
}

#[test]
fn a_fix_does_not_keep_its_promise_by_selling_nothing() {
    for scenario in scenario::ALL.iter().filter(|scenario| scenario.name != "duplicate-job") {
        let end = steps(scenario.name, "fixed").last().unwrap();
        assert!(end["sold"].as_i64() >= Some(1), "{}: {end}", scenario.name);
        assert!(end["remaining"].as_i64() >= Some(0), "{}: {end}", scenario.name);
    }
}

#[test]
fn the_fence_alone_refuses_a_stale_write_when_the_version_is_unchanged() {
    let steps = steps("fence-at-write-only", "fixed");
    let refusal = steps.iter().find(|step| step["point"] == "rejected").unwrap();
    assert_eq!(json!([refusal["version"], refusal["fence"]]), json!([0, 2]));
}

#[test]
fn without_zookeeper_the_others_are_drawn_and_the_remedy_is_given() {
    let (text, progress) = ends_with(0, &mut without_zookeeper("scenario"));
    assert!(progress.contains("Leaving out `zookeeper-session-expiry`"), "{progress}");
    assert!(progress.contains("apt-get install zookeeper"), "{progress}");
    for (part, times) in [("THE DAMAGE", 15), ("Verdict:", 30), ("Lesson:", 15), ("lock  left", 30)]
    {
        assert_eq!(text.matches(part).count(), times, "{part} in {text}");
    }
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
}

#[test]
fn a_scenario_that_cannot_be_played_is_refused_with_the_remedy() {
    let (_, error) = ends_with(2, &mut without_zookeeper("scenario zookeeper-session-expiry"));
    assert!(error.contains("apt-get install zookeeper"), "{error}");
    let (_, error) = ends_with(2, &mut boxoffice("scenario lost-update lost-luggage"));
    assert!(error.contains("lost-luggage") && error.contains("frozen-holder"), "{error}");
}

#[test]
fn a_report_holds_the_named_scenario_and_a_bad_path_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let report_to = |path| {
        let mut command = boxoffice("scenario Lost_Update --report");
        command.arg(folder.path().join(path));
        command
    };
    ends_with(0, &mut report_to("course.html"));
    let page = std::fs::read_to_string(folder.path().join("course.html")).unwrap();
    assert!(page.contains("Postgres has 2 orders for 1 ticket"), "{page}");

    let (_, error) = ends_with(2, &mut report_to("no-such-folder/course.html"));
    assert!(error.contains("--report") && !error.contains("Playing"), "{error}");
}

#[test]
fn every_listed_scenario_has_a_two_sentence_lesson_and_a_place_in_the_course() {
    let (listed, course) = (json_of("scenario --list"), include_str!("../../docs/course.md"));
    assert_eq!(listed.as_array().unwrap().len(), scenario::ALL.len());
    for scenario in listed.as_array().unwrap() {
        assert_eq!(scenario["lesson"].as_str().unwrap().split(". ").count(), 2, "{scenario}");
        let heading = format!("### {}\n", scenario["name"].as_str().unwrap());
        assert!(course.contains(&heading), "{scenario}");
    }
}

#[tokio::test]
async fn a_scenario_harms_no_server_of_the_cluster_that_it_is_run_on() {
    let plan = Plan { servers: vec![Server::Redis, Server::Redlock], ..Plan::new(BINARY, 1) };
    let cluster = Arc::new(Cluster::start(plan).await.unwrap());
    for name in ["crash-without-expiry", "redis-failover", "redlock-restart"] {
        let (cluster, scenario) = (cluster.clone(), scenario::find(name).unwrap());
        let run = async move { scenario::run(&cluster, scenario, Variant::Broken).await };
        assert!(tokio::spawn(run).await.unwrap().unwrap().violated, "{name}");
    }
    cluster.apis().unwrap()[0].get::<Value>("/readyz").await.unwrap();
    for server in cluster.redlock.iter().chain(&cluster.redis) {
        let link = boxoffice::lock::RedisLink::new(&server.url).unwrap();
        assert_eq!(link.command::<i64>(&redis::cmd("DBSIZE")).await.unwrap(), 0);
    }
}
