//! What a command and its caller notice of flock(1), they notice of `boxoffice lock`.

use boxoffice::shop::LockKind;

use crate::support::*;

/// The first line that a shell prints, where `$LOCK` runs a command under each of the two.
async fn under_both(script: &str) -> [String; 2] {
    let (site, file) = (Site::new(LockKind::Redis).await, tempfile::NamedTempFile::new().unwrap());
    let run = async |lock: String| {
        let variables = [("LOCK", &*lock), ("REDIS_URL", &site.address())];
        let mut shell = Program::start(&["bash", "-c", script], &variables);
        let line = shell.line().await;
        shell.end().await;
        line
    };
    let flock = format!("flock -n -E 75 {}", file.path().display());
    [run(flock).await, run(format!("{BINARY} lock --backend redis {} --", site.name)).await]
}

#[tokio::test]
async fn the_command_gets_the_callers_limits_and_open_files() {
    assert_eq!(under_both("ulimit -Sn 300; $LOCK sh -c 'ulimit -Sn'").await, ["300"; 2]);
    assert_eq!(under_both("$LOCK sh -c 'cat <&7' 7<<< text").await, ["text"; 2]);
}

#[tokio::test]
async fn signals_that_the_caller_ignores_stay_ignored() {
    let script = "trap '' INT QUIT TERM USR1
                  $LOCK sh -c 'for name in INT QUIT TERM USR1; do kill -$name $$; done; echo alive'
                  echo dead";
    assert_eq!(under_both(script).await, ["alive"; 2]);
}

#[tokio::test]
async fn a_real_time_signal_shows_in_the_exit_code() {
    assert_eq!(under_both("$LOCK bash -c 'kill -40 $$'; echo $?").await, ["168"; 2]);
}

#[tokio::test]
async fn a_taken_lock_gives_75_even_if_errors_cannot_be_written() {
    assert_eq!(under_both("$LOCK $LOCK true 2> /dev/full; echo $?").await, ["75"; 2]);
}
