//! `boxoffice lock` in a real terminal, which `script` provides.

use boxoffice::shop::LockKind;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::*;

const CTRL_C: &str = "\x03";

fn in_a_terminal(site: &Site, script: &str, redirection: &str) -> Program {
    let lock = r#""$BINARY" lock --backend redis "$NAME" -- sh -c "$SCRIPT""#;
    type_in(site, script, &format!("stty -echo; exec {lock} {redirection}"))
}

fn type_in(site: &Site, script: &str, line: &str) -> Program {
    let variables = [
        ("BINARY", BINARY),
        ("NAME", &site.name),
        ("SCRIPT", script),
        ("REDIS_URL", &site.address()),
    ];
    Program::start(&["script", "--quiet", "--return", "--command", line, "/dev/null"], &variables)
}

#[tokio::test]
async fn the_command_can_read_the_keyboard_even_if_its_input_is_redirected() {
    let site = Site::new(LockKind::Redis).await;
    for redirection in ["", "< /dev/null"] {
        let script = "echo who; read name < /dev/tty; echo hello $name";
        let mut terminal = in_a_terminal(&site, script, redirection);
        assert_eq!(terminal.line().await, "who");
        terminal.send("world\n").await;
        assert_eq!(terminal.line().await, "hello world");
        terminal.ends_with(0, "").await;
    }
}

#[tokio::test]
async fn ctrl_c_ends_the_command_and_releases_the_lock() {
    let site = Site::new(LockKind::Redis).await;
    let mut terminal = in_a_terminal(&site, "echo ready; read line", "");
    terminal.line().await;
    terminal.send(CTRL_C).await;
    terminal.ends_with(130, "").await;
    assert_eq!(site.holder().await, None);
}

#[tokio::test]
async fn ctrl_c_also_ends_the_script_that_called_us() {
    let site = Site::new(LockKind::Redis).await;
    let line = r#"stty -echo
        exec bash -c '"$BINARY" lock --backend redis "$NAME" -- sh -c "$SCRIPT"; exit 9'"#;
    let mut terminal = type_in(&site, "echo ready; read line", line);
    terminal.line().await;
    terminal.send(CTRL_C).await;
    terminal.ends_with(130, "").await;
}

#[tokio::test]
async fn an_interrupt_reaches_the_command_once_from_the_keyboard_and_once_from_kill() {
    let site = Site::new(LockKind::Redis).await;
    let script = "trap 'echo interrupted' INT; trap 'echo no more' USR1; echo $PPID
                  while :; do sleep 0.05; done 2> /dev/null";
    let mut terminal = in_a_terminal(&site, script, "");
    let boxoffice = Pid::from_raw(terminal.line().await.parse().unwrap());

    terminal.send(CTRL_C).await;
    assert_eq!(terminal.line().await, "interrupted");
    // Signals are passed on in order, so a second interrupt would show before this one.
    kill(boxoffice, Signal::SIGUSR1).unwrap();
    assert_eq!(terminal.line().await, "no more");

    kill(boxoffice, Signal::SIGINT).unwrap();
    assert_eq!(terminal.line().await, "interrupted");
    kill(boxoffice, Signal::SIGTERM).unwrap();
    terminal.ends_with(143, "").await;
}

#[tokio::test]
async fn the_terminal_gets_its_mode_back_when_the_command_is_stopped() {
    let site = Site::new(LockKind::Redis).await;
    let line = r#"stty -g
        "$BINARY" lock --backend redis --lease 1s "$NAME" -- sh -c "$SCRIPT" 2> /dev/null
        stty -g"#;
    let mut terminal = type_in(&site, "stty -echo -icanon; stty -g; sleep 60", line);
    let before = terminal.line().await;
    assert_ne!(terminal.line().await, before);
    assert_eq!(terminal.line().await, before);
    terminal.ends_with(0, "").await;
}
