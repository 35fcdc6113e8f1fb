use std::process::{Command, Output, Stdio};

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// `make test` installs the homework's requirements there.
pub const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/test-python/bin/python");

pub fn grade(flags: &str, command: &[&str]) -> Command {
    let mut grade = Command::new(env!("CARGO_BIN_EXE_boxoffice"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("BOXOFFICE_")) {
        grade.env_remove(name);
    }
    grade.arg("grade").args(flags.split_whitespace()).arg("--").args(command);
    grade.current_dir(format!("{ROOT}/examples/homework")).stdin(Stdio::null());
    grade.env("PYTHONPATH", ".").env("PYTHONPYCACHEPREFIX", env!("CARGO_TARGET_TMPDIR"));
    grade
}

/// A file of the homework, or a function of `services.py`.
pub fn run(service: &str, flags: &str) -> Output {
    let services = format!("{ROOT}/tests/grade/services.py");
    let command: &[&str] =
        if service.ends_with(".py") { &[PYTHON, service] } else { &[PYTHON, &services, service] };
    grade(flags, command).output().unwrap()
}

pub fn text(output: &Output) -> String {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat()
}

/// Each check's name, with the scenario if it failed.
#[track_caller]
pub fn verdicts(service: &str, flags: &str, expected: &[(&str, Option<&str>)]) -> Vec<Value> {
    let output = run(service, &format!("--json --instances 2 {flags}"));
    let all_pass = expected.iter().all(|(_, scenario)| scenario.is_none());
    assert_eq!(output.status.code(), Some(i32::from(!all_pass)), "{}", text(&output));
    let grades: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let found: Vec<_> =
        grades.iter().map(|g| (g["check"].as_str().unwrap(), g["scenario"].as_str())).collect();
    assert_eq!(found, expected, "{}", text(&output));
    for grade in &grades {
        assert_eq!(grade["passed"], grade["scenario"].is_null());
        let is_real = |name| boxoffice::lab::scenario::ALL.iter().any(|real| real.name == name);
        assert!(grade["scenario"].as_str().is_none_or(is_real), "{grade}");
    }
    grades
}
