//! `boxoffice lock`, as a script would use it.

use boxoffice::{
    lab::{cluster::Signal::*, proxy::Network},
    shop::LockKind,
};

use crate::{support::*, zookeeper::queue};

async fn holding(site: &Site, flags: &[&str]) -> Program {
    let mut program = site.run(flags, HOLD);
    program.line().await;
    program
}

#[tokio::test]
async fn it_exits_as_its_command_did_and_releases_the_lock() {
    on_every_backend(async |site| {
        for (script, exit_code) in [("true", 0), ("exit 7", 7), ("kill -KILL $$", 137)] {
            site.run(&[], script).ends_with(exit_code, "").await;
            assert_eq!(site.holder().await, None);
        }
        for (program, exit_code) in [("no-such-program", 127), ("/dev/null", 126)] {
            site.run_as(&[BINARY], &site.address(), &[], &[program])
                .ends_with(exit_code, program)
                .await;
            assert_eq!(site.holder().await, None);
        }
    })
    .await;
}

#[tokio::test]
async fn it_exits_75_if_the_lock_is_held_unless_it_may_wait_long_enough() {
    on_every_backend(async |site| {
        let mut first = holding(&site, &[]).await;
        let mut patient = site.run(&["--wait", "1min"], "exit 3");
        for flags in [&[][..], &["--wait", "300ms"]] {
            site.run(flags, "true").ends_with(75, "held by someone else").await;
        }
        first.send("\n").await;
        first.ends_with(0, "").await;
        patient.ends_with(3, "").await;
    })
    .await;
}

#[tokio::test]
async fn names_and_arguments_stay_text() {
    on_every_backend(async |mut site| {
        site.name += " $(exit 1); 'é🎫\"";
        let words = ["$HOME", "a b", "; exit 1", "*", "", "--wait", "--", "'票\""];
        let command = [&["printf", "%s\n"], &words[..]].concat();
        let mut program = site.run_as(&[BINARY], &site.address(), &[], &command);
        for word in words {
            assert_eq!(program.line().await, word);
        }
        program.ends_with(0, "").await;
        let _holder = holding(&site, &[]).await;
        assert!(site.is_taken().await);
    })
    .await;
}

#[tokio::test]
async fn signals_are_passed_on_and_the_lock_is_kept_until_the_command_ends() {
    on_every_backend(async |site| {
        let script = "for name in INT TERM HUP QUIT USR1; do trap \"echo SIG$name\" $name; done
                      trap 'exit 5' USR2; ulimit -c 0; echo ready; while :; do sleep 0.05; done 2> /dev/null";
        let mut program = site.run(&[], script);
        program.line().await;
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1] {
            program.signal(signal);
            assert_eq!(program.line().await, signal.as_str());
        }
        assert!(site.is_taken().await);
        program.signal(SIGUSR2);
        program.ends_with(5, "").await;
    })
    .await;
}

#[tokio::test]
async fn sigterm_ends_the_commands_children_too() {
    on_every_backend(async |site| {
        let mut program = site.run(&[], "sleep 60 & echo $!; wait");
        let child = program.line().await;
        program.signal(SIGTERM);
        program.ends_with(143, "").await;
        until("the child's end", async || !is_running(&child)).await;
        assert_eq!(site.holder().await, None);
    })
    .await;
}

#[tokio::test]
async fn under_nohup_a_hangup_changes_nothing() {
    let site = Site::new(LockKind::Redis).await;
    let mut program = site.run_as(&["nohup", BINARY], &site.address(), &[], &["sh", "-c", HOLD]);
    program.line().await;
    program.signal(SIGHUP);
    program.signal(SIGTERM);
    program.ends_with(143, "").await;
}

#[tokio::test]
async fn a_signal_while_waiting_leaves_the_queue() {
    let site = Site::new(LockKind::Zookeeper).await;
    let _guard = site.take(LONG).await;
    let mut waiter = site.run(&["--wait", "1min"], "true");
    until("its node", async || queue(&site).await.len() == 2).await;
    waiter.signal(SIGINT);
    waiter.ends_with(130, "").await;
    assert_eq!(queue(&site).await.len(), 1);
}

#[tokio::test]
async fn when_the_lease_ends_the_command_and_all_its_children_are_stopped() {
    on_every_backend(async |site| {
        let script = "sleep 60 & echo $!
                      (setsid sleep 60 & echo $!)
                      trap '' TERM; sleep 60 & echo $!
                      trap 'echo asked first' TERM; echo $$; wait; wait";
        let mut program = site.run(&["--lease", "2s"], script);
        let mut family = Vec::new();
        for _ in 0..4 {
            family.push(program.line().await);
        }
        assert!(family.iter().all(|pid| is_running(pid)));
        assert_eq!(program.line().await, "asked first");
        program.ends_with(75, "The lock was lost").await;
        assert!(!family.iter().any(|pid| is_running(pid)));
    })
    .await;
}

#[tokio::test]
async fn the_lock_is_renewed_and_the_command_is_stopped_once_the_server_is_out_of_reach() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        let mut program =
            site.run_as(&[BINARY], &wire.address, &["--watchdog", "2s"], &["sh", "-c", HOLD]);
        let command = program.line().await;
        assert!(site.locks.try_lock(&site.name, BRIEF * 5 / 4, LONG).await.unwrap().is_none());
        wire.set(Network::Cut);
        program.ends_with(75, "The lock was lost").await;
        assert!(!is_running(&command));
    })
    .await;
}

#[tokio::test]
async fn the_lock_of_a_killed_or_frozen_holder_passes_on_and_its_command_ends() {
    for fault in [SIGKILL, SIGSTOP] {
        on_every_backend(async |site| {
            let mut program = site.run(&["--watchdog", "1500ms"], HOLD);
            let command = program.line().await;
            program.signal(fault);
            let successor = site.take(LONG).await;
            if fault == SIGSTOP {
                program.signal(SIGCONT);
                program.ends_with(75, "The lock was lost").await;
            }
            until("the command's end", async || !is_running(&command)).await;
            assert_eq!(site.holder().await.as_ref(), Some(&successor.claim().owner));
        })
        .await;
    }
}

#[tokio::test]
async fn shared_holders_run_together_on_zookeeper_and_nowhere_else() {
    on_every_backend(async |site| {
        if site.kind != LockKind::Zookeeper {
            return site.run(&["--shared"], "true").ends_with(2, "--backend zookeeper").await;
        }
        let _readers = [holding(&site, &["--shared"]).await, holding(&site, &["--shared"]).await];
        site.run(&[], "true").ends_with(75, "held by someone else").await;
    })
    .await;
}

#[tokio::test]
async fn a_missing_malformed_or_dead_server_is_an_error_that_names_its_variable() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        wire.set(Network::Cut);
        for address in ["", "127.0.0.1:no-port", &wire.address] {
            let (exit_code, errors) = site.run_as(&[BINARY], address, &[], &["true"]).end().await;
            assert_eq!(exit_code, Some(2), "{errors}");
            assert!(errors.contains(site.kind.server().variable()), "{errors}");
            assert!(!errors.contains("@127.0.0.1"), "a password is shown: {errors}");
        }
    })
    .await;
}
