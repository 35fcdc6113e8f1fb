//! Commands, routes and answers that are not what the grader expects.

use std::{
    fs,
    process::Output,
    thread::sleep,
    time::{Duration, Instant},
};

use crate::support::{PYTHON, grade, run, text};

#[track_caller]
fn assert_cannot_grade(output: &Output, parts: &[&str]) {
    assert_eq!(output.status.code(), Some(2), "{}", text(output));
    for part in parts {
        assert!(text(output).contains(part), "no {part:?} in {}", text(output));
    }
}

#[test]
fn a_command_that_does_not_start_shows_its_output() {
    let output = grade("", &["sh", "-c", "echo no module named flask; exit 3"]).output().unwrap();
    assert_cannot_grade(&output, &["exited with 3", "no module named flask"]);
}

#[test]
fn a_service_that_never_answers_clearly_does_not_pass() {
    let parts = ["POST /events/1/purchases {\"buyer\"", "answer: 500", "RuntimeError: the till"];
    assert_cannot_grade(&run("broken", "--instances 1"), &parts);
}

#[test]
fn the_api_file_says_what_an_answer_means() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let flags = format!("--instances 1 --check alone --api {}", file.path().display());
    fs::write(&file, "[create]\nid = 'data.id'").unwrap();
    let parts = ["in `data.id`", "POST /events {", "201 Created {\"id\": 1}"];
    assert_cannot_grade(&run("shop.py", &flags), &parts);

    fs::write(&file, "[purchase]\nsold = 409\nsold_out = 201").unwrap();
    let report = tempfile::NamedTempFile::new().unwrap();
    let output = run("shop.py", &format!("{flags} --report {}", report.path().display()));
    assert!(fs::read_to_string(report).unwrap().contains("is told SOLD OUT  &#60;-- WRONG"));
    assert_eq!(output.status.code(), Some(1), "{}", text(&output));
    assert!(text(&output).contains("Said sold out with 3 of 3 tickets left"), "{}", text(&output));
}

#[test]
fn a_server_behind_a_shell_is_killed_with_it() {
    let ports = tempfile::NamedTempFile::new().unwrap();
    let script = format!("echo $PORT >> {}; \"$0\" fix_row_lock.py & wait", ports.path().display());
    let output =
        grade("--instances 1 --check crash", &["sh", "-c", &script, PYTHON]).output().unwrap();
    assert!(output.status.success(), "{}", text(&output));

    let ports = fs::read_to_string(ports).unwrap();
    assert!(ports.lines().count() >= 2, "the one instance is started again after its crash");
    let deadline = Instant::now() + Duration::from_secs(30);
    for port in ports.lines() {
        while std::net::TcpListener::bind(format!("127.0.0.1:{port}")).is_err() {
            assert!(Instant::now() < deadline, "a server still listens on {port}");
            sleep(Duration::from_millis(10));
        }
    }
}
