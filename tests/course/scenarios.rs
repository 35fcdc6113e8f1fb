use std::sync::{Arc, LazyLock};

use boxoffice::{
    lab::{
        cluster::{Cluster, Plan},
        scenario::{self, Variant},
    },
    shop::Server,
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

fn figure(step: &Value, name: &str) -> i64 {
    let figure = step["figures"].as_array().unwrap().iter().find(|figure| figure["name"] == name);
    figure.unwrap_or_else(|| panic!("no {name} in {step}"))["value"].as_i64().unwrap()
}

fn without_zookeeper(arguments: &str) -> std::process::Command {
    let mut command = boxoffice(arguments);
    command.env("BOXOFFICE_ZOOKEEPER_CLASSPATH", "/no/such/zookeeper.jar");
    command
}

#[test]
fn every_scenario_is_violated_when_broken_and_not_when_fixed() {
    assert_eq!(RUNS.len(), 2 * scenario::ALL.len());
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
        ("constraint-too-weak", "B:read A:committed B:committed", "B:read A:committed B:rejected"),
        (
            "replay-before-replication",
            "A:answered A:read B:committed",
            "A:answered A:answered B:committed",
        ),
        ("double-booked-seat", "A:written B:written", "B:blocked A:committed B:rejected"),
        ("shared-capacity-write-skew", "A:written B:written", "A:committed B:read B:rejected"),
        (
            "basket-deadlock",
            "B:written A:blocked B:rejected A:written",
            "B:blocked A:written A:committed",
        ),
        ("skip-locked-false-sellout", "B:rejected A:rejected", "B:blocked A:rejected B:locked"),
        ("freed-ticket-sniped", "A:committed B:committed A:rejected", "B:rejected A:committed"),
        ("feed-gap", "B:committed C:read A:committed C:read", "B:blocked C:read A:committed"),
    ];
    assert_eq!(plots.len(), scenario::ALL.len());
    for (name, broken, fixed) in plots {
        for (variant, heart) in [("broken", broken), ("fixed", fixed)] {
            let plot = plot(name, variant);
            assert!(plot.contains(heart), "{name}, {variant}: {plot}");
        }
    }
}

/// The scenario, the figure that goes wrong, and how it ends when broken and when fixed.
const OWN_FIGURES: [(&str, &str, i64, i64); 9] = [
    ("duplicate-job", "runs", 2, 1),
    ("constraint-too-weak", "sold", 2, 1),
    ("replay-before-replication", "told", 2, 1),
    ("double-booked-seat", "owners", 2, 1),
    ("shared-capacity-write-skew", "left", -1, 0),
    ("basket-deadlock", "orders", 1, 2),
    ("skip-locked-false-sellout", "sold", 0, 1),
    ("freed-ticket-sniped", "held", 0, 1),
    ("feed-gap", "mails", 1, 2),
];

#[test]
fn the_figure_that_goes_wrong_stands_beside_the_steps() {
    for (name, shown, broken, fixed) in OWN_FIGURES {
        let at_the_end = |variant| figure(steps(name, variant).last().unwrap(), shown);
        assert_eq!((at_the_end("broken"), at_the_end("fixed")), (broken, fixed), "{name}");
    }
}

#[test]
fn the_cause_is_marked_before_the_damage_unless_one_step_is_both() {
    for scenario::Scenario { name, .. } in scenario::ALL {
        let marked = |variant, mark| steps(name, variant).iter().position(|it| it[mark] == true);
        let is_one_step = ["wrong-owner-delete", "self-deadlock"].contains(name);
        assert_eq!(marked("broken", "cause").is_none(), is_one_step, "{name}");
        assert!(marked("broken", "cause") < marked("broken", "damage"), "{name}");
        assert_eq!(marked("fixed", "cause"), None, "{name}");
    }
    // In these the damage falls to a buyer who did nothing wrong.
    for (name, sent) in [
        ("crash-without-expiry", "SET boxoffice:event:"),
        ("fence-at-write-only", "fence <= 1"),
        ("unlock-before-commit", "<release>"),
    ] {
        let cause = steps(name, "broken").iter().find(|step| step["cause"] == true).unwrap();
        assert_eq!([&cause["actor"], &damage(name)["actor"]], ["A", "B"], "{name}");
        assert!(cause["action"].as_str().unwrap().contains(sent), "{cause}");
    }
}

#[test]
fn every_line_has_its_values_and_no_statement_is_shown_again_after_its_wait() {
    for run in RUNS.iter() {
        let steps = run["steps"].as_array().unwrap();
        for (line, step) in steps.iter().enumerate() {
            assert!(!format!("{}{}", step["action"], step["sql"]).contains('$'), "{step}");
            assert_eq!(step["actor"].is_null(), step["belief"] == "", "{step}");
            if step["belief"].as_str().unwrap().starts_with("Postgres makes me wait") {
                assert_ne!(step["action"], "", "{step}");
                let next = steps[line + 1..].iter().find(|next| next["actor"] == step["actor"]);
                let next = next.unwrap()["action"].as_str().unwrap();
                assert!(next.starts_with("(the wait ends)"), "{next} after {step}");
            }
        }
    }
}

#[test]
fn the_conditional_update_reads_nothing_first_and_refuses_the_second_buyer() {
    let steps = steps("check-then-decrement", "fixed");
    assert!(steps.iter().all(|step| step["point"] != "read" && step["remaining"] == 0));
    let refusal = steps.iter().find(|step| step["point"] == "rejected").unwrap();
    assert!(refusal["action"].as_str().unwrap().ends_with("AND remaining >= 1"), "{refusal}");
}

#[test]
fn a_fix_does_not_keep_its_promise_by_selling_nothing() {
    let sells_an_event = |scenario: &&&scenario::Scenario| {
        OWN_FIGURES.iter().all(|(name, ..)| *name != scenario.name)
    };
    for scenario in scenario::ALL.iter().filter(sells_an_event) {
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
    let played = scenario::ALL.len() - 1;
    for (part, times) in [
        ("THE DAMAGE", played),
        ("THE CAUSE", played - 2),
        ("Lesson:", played),
        ("Verdict:", 2 * played),
        ("| lock  ", 2 * played),
    ] {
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

#[tokio::test]
async fn scenarios_leave_no_table_no_job_and_no_oversold_event_under_a_safe_strategy() {
    let cluster = Cluster::start(Plan::new(BINARY, 1)).await.unwrap();
    let db = boxoffice::store::connect(&cluster.postgres.url).await.unwrap();
    let count = async |rows: &str| -> i64 {
        db.query_one(&format!("SELECT count(*) FROM {rows}"), &[]).await.unwrap().get(0)
    };
    let tables = count("pg_class").await;
    let left_by_a_killed_run = "CREATE SCHEMA boxoffice_scenario_broken CREATE TABLE bookings ()";
    db.batch_execute(left_by_a_killed_run).await.unwrap();

    for name in ["check-then-decrement", "lost-update", "duplicate-job", "double-booked-seat"] {
        let play = |variant| scenario::run(&cluster, scenario::find(name).unwrap(), variant);
        tokio::try_join!(play(Variant::Broken), play(Variant::Fixed)).unwrap();
    }
    assert_eq!(count("pg_class").await, tables);
    assert_eq!(count("jobs JOIN events ON jobs.name = events.id::text").await, 0);
    let events = cluster.apis().unwrap()[0].get::<Value>("/events").await.unwrap();
    let events = events["items"].as_array().unwrap().iter();
    let oversold = events.filter(|event| event["sold"].as_i64() > event["capacity"].as_i64());
    assert_eq!(oversold.map(|event| &event["strategy"]).collect::<Vec<_>>(), ["none", "none"]);
}
