//! Right services pass, and each wrong one fails where it should, with the lesson that fits.

use serde_json::Value;

use crate::support::verdicts;

const ALL_PASS: [(&str, Option<&str>); 5] = [
    ("alone", None),
    ("one-instance", None),
    ("instances", None),
    ("stall", None),
    ("crash", None),
];

#[track_caller]
fn fails(service: &str, check: &str, scenario: &str) -> Value {
    verdicts(service, &format!("--check {check} --stall 2s"), &[(check, Some(scenario))]).remove(0)
}

/// Each is a buyer, and part of a line of that buyer's.
#[track_caller]
fn assert_in_order(grade: &Value, expected: &[(&str, &str)]) {
    let mut lines = grade["timeline"].as_array().unwrap().iter();
    for (buyer, part) in expected {
        let is_it =
            |line: &Value| line["buyer"] == *buyer && line["text"].as_str().unwrap().contains(part);
        assert!(lines.any(is_it), "{buyer}: {part} is not in its place in {grade:#}");
    }
}

#[test]
fn the_starter_loses_an_update() {
    let lost = Some("lost-update");
    let expected = [
        ("alone", None),
        ("one-instance", lost),
        ("instances", lost),
        ("stall", lost),
        ("crash", None),
    ];
    for grade in &verdicts("shop.py", "--stall 1s", &expected)[1..3] {
        assert!(grade["detail"].as_str().unwrap().starts_with("Sold 2 tickets of 1 "), "{grade}");
        let story = [
            ("A", "SELECT remaining FROM events WHERE id = "),
            ("B", " -> 1"),
            ("B", "UPDATE events SET remaining = 0"),
            ("B", "SOLD"),
            ("A", "UPDATE events SET remaining = 0"),
            ("A", "SOLD  <-- WRONG"),
        ];
        assert_in_order(grade, &story);
    }
}

#[test]
fn a_conditional_update_passes() {
    verdicts("fix_conditional_update.py", "--stall 500ms", &ALL_PASS);
}

#[test]
fn a_row_lock_passes() {
    verdicts("fix_row_lock.py", "--stall 500ms", &ALL_PASS);
}

#[test]
fn a_version_check_that_retries_passes() {
    verdicts("fix_version.py", "--stall 500ms", &ALL_PASS);
}

#[test]
fn serializable_passes() {
    verdicts("fix_serializable.py", "--stall 500ms", &ALL_PASS);
}

#[test]
fn a_fenced_lease_passes() {
    verdicts("fix_redis_lock.py", "--stall 1500ms", &ALL_PASS);
}

#[test]
fn a_key_must_buy_once() {
    let flags = "--check instances,retry";
    verdicts("fix_idempotency_key.py", flags, &[("instances", None), ("retry", None)]);
    let twice = [("instances", None), ("retry", Some("retry-after-timeout"))];
    verdicts("decrement_in_a_simple_query", flags, &twice);
}

#[test]
fn a_watchdog_goes_on_while_its_sale_stands_still() {
    verdicts("watchdog", "--check stall crash --stall 2s", &[("stall", None), ("crash", None)]);
}

#[test]
fn a_transaction_does_not_prevent_a_lost_update() {
    fails("in_transaction", "one-instance", "lost-update");
}

#[test]
fn counting_and_then_inserting_oversells() {
    fails("count_then_insert", "instances", "check-then-decrement");
}

#[test]
fn a_race_inside_one_statement_is_found_in_both_protocols() {
    for service in ["count_in_the_insert", "count_in_a_simple_query"] {
        let grade = fails(service, "instances", "check-then-decrement");
        assert_in_order(&grade, &[("A", "-> 1 row"), ("B", "-> 1 row"), ("A", "(commits)")]);
    }
}

#[test]
fn a_mutex_is_enough_on_one_instance_only() {
    let expected = [("one-instance", None), ("instances", Some("mutex-two-instances"))];
    verdicts("mutex", "--check one-instance instances", &expected);
}

#[test]
fn losing_a_race_is_not_sold_out() {
    for (service, left) in [("version_check", "1 of 2"), ("five_tries", "8 of 13")] {
        let detail = fails(service, "instances", "lost-update")["detail"].to_string();
        assert!(detail.contains(&format!("Said sold out with {left} tickets left")), "{detail}");
    }
}

#[test]
fn an_unlock_before_the_commit_oversells() {
    fails("unlock_before_commit", "instances", "unlock-before-commit");
}

#[test]
fn a_short_lease_runs_out() {
    fails("short_lease", "stall", "lease-too-short");
}

#[test]
fn a_release_must_check_the_owner() {
    let grade = fails("no_owner_check", "stall", "wrong-owner-delete");
    assert_in_order(&grade, &[("B", "-> OK"), ("A", "DEL lock:"), ("C", "-> OK"), ("B", "WRONG")]);
}

#[test]
fn a_lock_with_no_expiry_outlives_a_crash() {
    // Its client gives up on a stopped release, which must arrive all the same.
    let expected = [("stall", None), ("crash", Some("crash-without-expiry"))];
    verdicts("no_expiry", "--check stall crash --stall 500ms", &expected);
}

#[test]
fn a_refused_purchase_must_give_its_tickets_back() {
    fails("no_give_back", "alone", "check-then-decrement");
}
