//! `boxoffice compare`: its relay, what it concludes from figures, and the command itself.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use boxoffice::{
    domain::Verdict,
    lab::{
        cluster::Signal,
        compare::{Axis, Measurement, Ranking, Sweep},
        distance::Distance,
        web::report::render_chart,
    },
};
use nix::{sys::signal::kill, unistd::Pid};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::{boxoffice, printed, stderr};

#[tokio::test]
async fn the_relay_holds_back_each_reply_and_loses_no_byte() {
    let (server, latency) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Duration::from_micros(500));
    let mut distance = Distance::new(latency);
    let port = distance.reach(server.local_addr().unwrap().port()).await.unwrap();
    let mut client = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let (mut server, _) = server.accept().await.unwrap();
    for byte in 0..20 {
        let sent = Instant::now();
        client.write_u8(byte).await.unwrap();
        let echo = server.read_u8().await.unwrap();
        server.write_u8(echo).await.unwrap();
        assert_eq!(client.read_u8().await.unwrap(), byte);
        assert!(sent.elapsed() >= latency);
    }
    let (long, mut received): (Vec<u8>, _) =
        ((0..=250).cycle().take(1 << 20).collect(), Vec::new());
    let send_and_hang_up = async {
        server.write_all(&long).await.unwrap();
        drop(server);
    };
    tokio::join!(send_and_hang_up, client.read_to_end(&mut received)).1.unwrap();
    assert!(received == long);
}

/// Measurements with these rates. `none` is not sound, and `atomic` does any work first.
fn measured(sweep: &Sweep, rates: &[(&'static str, &[f64])]) -> Vec<Measurement> {
    let series = rates.iter().flat_map(|&(strategy, rates)| {
        sweep.stops.iter().zip(rates).map(move |(&conditions, &sales_per_second)| Measurement {
            strategy,
            conditions,
            sales_per_second,
            p99_ms: 1.0,
            retries_per_sale: 0.0,
            verdict: Verdict::Correct,
            as_promised: true,
            why: String::new(),
            work_first: strategy == "atomic" && conditions.work_ms > 0.0,
            failed_requests: 0,
            is_sound: strategy != "none",
        })
    });
    series.collect()
}

#[test]
fn the_summary_names_leaders_and_crossovers_and_ignores_noise_and_cheats() {
    let sweep = &Sweep::grid(vec![(Axis::Latency, vec![2.0, 0.0, 0.5, 1.0, 0.5])])[0];
    let measurements = measured(
        sweep,
        &[
            ("none", &[9e4, 9e4, 9e4, 1.0]),
            ("batch", &[9e3, 8e3, 7e3, 6e3]),
            ("row-lock", &[2000.0, 700.0, 350.0, 180.0]),
            ("optimistic", &[1000.0, 680.0, 600.0, 300.0]),
            ("advisory-lock", &[1000.0, 500.0, 370.0, 170.0]),
        ],
    );
    let ranking = Ranking::new(sweep, &measurements).unwrap();
    assert_eq!(
        ranking.summary(),
        "Fastest: batch throughout. With one commit for each sale: row-lock with no added latency; \
         optimistic or row-lock with 0.5 ms of latency; optimistic from 1 ms to 2 ms of latency. \
         optimistic overtakes row-lock between 0 ms and 1 ms of latency."
    );
    let chart = render_chart(&ranking).unwrap();
    let count = |part| chart.matches(part).count();
    assert_eq!([count("<polyline"), count(r#""crossover""#), count(r#""cross""#)], [5, 1, 4]);
}

#[test]
fn the_summary_says_who_did_the_work_first_and_what_that_gained() {
    let sweep = &Sweep::grid(vec![(Axis::Work, vec![20.0])])[0];
    let rates: [(_, &[f64]); 3] =
        [("atomic", &[900.0]), ("row-lock", &[45.0]), ("optimistic", &[41.0])];
    let summary = Ranking::new(sweep, &measured(sweep, &rates)).unwrap().summary();
    for part in
        ["Fastest: atomic, at 900", "done first", "20.0 times as fast as row-lock", "1.1 times"]
    {
        assert!(summary.contains(part), "{summary}");
    }
}

#[tokio::test]
async fn every_combination_is_measured_under_its_conditions() {
    let words = "compare --json --seconds 1 --strategy optimistic,redis-lock --contenders 1 6 \
                 --instances 2 --latency 10ms";
    let rows = printed(&boxoffice(words).output().await.unwrap(), 0);
    let rows = rows.as_array().unwrap();
    assert_eq!(rows.len(), 4);
    for (row, contenders) in rows.iter().zip([1, 1, 6, 6]) {
        assert!(row["contenders"] == contenders && row["instances"] == 2 && row["events"] == 1);
        assert!(row["verdict"] == "correct" && row["latency_ms"] == 10.0, "{row}");
        // No sale can begin to write until the one before it has, a round trip after its read.
        assert!((0.1..=100.0).contains(&row["sales_per_second"].as_f64().unwrap()), "{row}");
    }
    let retries = |row: usize| rows[row]["retries_per_sale"].as_f64().unwrap();
    assert!(retries(0) == 0.0 && retries(2) > 0.0, "{rows:?}");
}

#[tokio::test]
async fn work_is_done_inside_a_lock_and_before_a_single_statement() {
    let words = "compare --json --seconds 1 --strategy row-lock atomic --contenders 4 --work 100ms";
    let rows = printed(&boxoffice(words).output().await.unwrap(), 0);
    for (row, work_first, most) in [(&rows[0], false, 10.0), (&rows[1], true, 40.0)] {
        assert!(row["work_ms"] == 100.0 && row["work_first"] == work_first, "{row}");
        assert!(row["sales_per_second"].as_f64().unwrap() <= most, "{row}");
    }
}

#[tokio::test]
async fn ctrl_c_keeps_what_is_measured() {
    let mut compare =
        boxoffice("compare --json --seconds 1 --strategy atomic --events 1,2,3,4,5,6");
    let mut compare = compare.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(compare.stderr.take().unwrap()).lines();
    while !log.next_line().await.unwrap().unwrap().starts_with("1 of 6 done") {}
    kill(Pid::from_raw(compare.id().unwrap() as i32), Signal::SIGINT).unwrap();
    let rows = printed(&compare.wait_with_output().await.unwrap(), 130);
    assert!(rows[0]["events"] == 1 && rows[5].is_null(), "{rows}");
}

#[tokio::test]
async fn bad_conditions_are_refused_before_anything_starts() {
    let cases = [
        ("--latency 5", "look like 20ms"),
        ("--work 2s", "at most 1000ms"),
        ("--contenders 0", "--contenders"),
        ("--chart /no/such/folder/chart.svg", "--chart: cannot write"),
    ];
    for (flags, cause) in cases {
        let output = boxoffice(&format!("compare {flags}")).output().await.unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains(cause), "{output:?}");
    }
}
