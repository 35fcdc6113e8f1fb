//! The distributed locks, `boxoffice lock` and the scheduled jobs, on real servers.
//!
//! Besides the servers, these tests need `faketime`, `script`, and a Python with the packages in
//! requirements.txt.

mod command;
mod conformance;
mod ensemble;
#[path = "../../examples/lock.rs"]
mod example;
mod failures;
mod foreign;
mod jobs;
#[cfg(target_os = "linux")]
mod like_flock;
mod losses;
mod redis_layout;
mod redlock;
mod spent_counter;
mod support;
mod terminal;
mod transcript;
mod unfit;
mod zookeeper;

#[test]
fn the_example_runs_with_no_set_up() {
    example::main().unwrap();
}
