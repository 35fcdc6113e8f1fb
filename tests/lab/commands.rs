//! `demo`, `load`, `audit`, `chaos` and `bench`, run as a user runs them.

use std::{io::ErrorKind, net::TcpListener, process::Stdio, time::Duration};

use boxoffice::{
    http::Tokens,
    lab::{
        cluster::{Cluster, Plan, Signal},
        load::{FlashSale, Profile, Row},
        table::failures,
        web::report,
    },
    strategy,
};
use nix::{sys::signal::kill, unistd::Pid};
use serde_json::Value;

use crate::{BINARY, boxoffice, printed, stderr};

async fn rows(words: &str, code: i32) -> Vec<Value> {
    printed(&boxoffice(words).arg("--json").output().await.unwrap(), code)
        .as_array()
        .unwrap()
        .clone()
}

fn urls(cluster: &Cluster) -> String {
    cluster.instances.iter().map(|instance| format!("--url {} ", instance.url)).collect()
}

#[tokio::test]
async fn the_demo_shows_who_oversells_and_ignores_the_servers_of_the_environment() {
    let bystander = TcpListener::bind("127.0.0.1:0").unwrap();
    bystander.set_nonblocking(true).unwrap();
    let address = bystander.local_addr().unwrap();
    let mut demo = boxoffice("demo --json --work 10ms");
    demo.env("DATABASE_URL", format!("postgres://u@{address}/real"))
        .env("REDIS_URL", format!("redis://{address}"));
    let rows = printed(&demo.output().await.unwrap(), 0);

    assert_eq!(bystander.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(rows.as_array().unwrap().len(), strategy::ALL.len() + 1);
    for row in rows.as_array().unwrap() {
        match (row["strategy"].as_str().unwrap(), row["instances"].as_u64().unwrap()) {
            ("none" | "mutex", 3) => assert_eq!(row["verdict"], "oversold", "{row}"),
            ("mutex", 1) | (_, 3) => {
                assert!(row["verdict"] == "correct" && row["sold"] == 100, "{row}")
            }
            _ => panic!("{row}"),
        }
    }
}

#[tokio::test]
async fn a_demo_without_zookeeper_runs_the_rest_and_says_so() {
    let mut demo = boxoffice("demo --json --instances 1");
    let output =
        demo.env("BOXOFFICE_ZOOKEEPER_CLASSPATH", "/no/such/zookeeper.jar").output().await.unwrap();
    assert_eq!(printed(&output, 0).as_array().unwrap().len(), strategy::ALL.len() - 1);
    assert!(
        stderr(&output).contains("Leaving out `zookeeper`")
            && stderr(&output).contains("apt-get install zookeeper")
    );
}

#[tokio::test]
async fn load_and_audit_agree_and_exit_by_the_promise() {
    // The work keeps each buyer between its read and its write until others have read too.
    let flags = vec!["--lab".into(), "--work=10ms".into()];
    let cluster = Cluster::start(Plan { flags, ..Plan::new(BINARY, 2) }).await.unwrap();
    let load = format!("load {} --tickets 30 --buyers 400", urls(&cluster));
    let audit = |row: &Value| {
        boxoffice(&format!(
            "audit --json --url {} {}",
            cluster.instances[0].url,
            row["event_id"].as_str().unwrap()
        ))
        .output()
    };
    let results = rows(&format!("{load} --strategy none Row_Lock"), 0).await;
    let (oversold, exact) = (
        printed(&audit(&results[0]).await.unwrap(), 1),
        printed(&audit(&results[1]).await.unwrap(), 0),
    );
    assert_eq!(
        (&oversold["verdict"], &oversold["sold"]),
        (&"oversold".into(), &results[0]["sold"])
    );
    assert_eq!((&exact["verdict"], &exact["sold"]), (&"correct".into(), &30.into()));

    // A database that silently drops some orders breaks a safe strategy's promise.
    let sabotage =
        "CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                    CREATE TRIGGER forget BEFORE INSERT ON orders FOR EACH ROW
                    WHEN (NEW.buyer < '8') EXECUTE FUNCTION forget()";
    boxoffice::store::connect(&cluster.postgres.url)
        .await
        .unwrap()
        .batch_execute(sabotage)
        .await
        .unwrap();
    assert_eq!(rows(&format!("{load} --strategy batch"), 1).await[0]["verdict"], "lost");
}

#[tokio::test]
async fn load_sends_its_token_and_keeps_to_its_rate() {
    let tokens = Tokens { admin_token: Some("secret".into()), sales_token: None };
    let cluster = Cluster::start(Plan { tokens, ..Plan::new(BINARY, 1) }).await.unwrap();
    let load = format!("load {} --strategy batch --buyers 51 --rate 50", urls(&cluster));

    let refused = boxoffice(&load).output().await.unwrap();
    assert!(
        refused.status.code() == Some(2) && stderr(&refused).contains("unauthorized"),
        "{refused:?}"
    );
    let row = &rows(&format!("{load} --admin-token secret"), 0).await[0];
    assert!(row["sold"] == 51 && row["seconds"].as_f64().unwrap() >= 1.0, "{row}");
}

#[tokio::test]
async fn correct_books_hide_no_broken_promise() {
    let cluster = Cluster::start(Plan::new(BINARY, 1)).await.unwrap();
    let (apis, profile) = (cluster.apis().unwrap(), Profile { buyers: 1, ..Profile::default() });
    let sale = FlashSale::prepare(&apis, strategy::DEFAULT, &profile).await.unwrap();
    let sound = sale.run().await.unwrap();
    assert_eq!(failures([&sound]), "");

    let stalled = Row { as_promised: false, why: "It never resumed.".into(), ..sound };
    assert!(failures([&stalled]).contains("It never resumed."));
}

#[tokio::test]
async fn a_sale_that_is_stopped_or_part_sold_is_not_called_exact() {
    let cluster = Cluster::start(Plan::new(BINARY, 1)).await.unwrap();
    let (apis, profile) = (cluster.apis().unwrap(), Profile { buyers: 7, ..Profile::default() });
    let prepare = async || FlashSale::prepare(&apis, strategy::DEFAULT, &profile).await.unwrap();
    let (part_sold, stopped) = (prepare().await.run().await.unwrap(), prepare().await);
    stopped.stop.cancel();
    let stopped = stopped.run().await.unwrap();

    assert_eq!((&*part_sold.outcome(), &*stopped.outcome()), ("correct", "stopped"));
    assert!(failures([&stopped]).ends_with(": Stopped after 0 buyers."));
    let html = report::render(&[part_sold, stopped], &[], String::new(), None).await.unwrap();
    assert!(html.contains("0 to 7 buyers went after 100 tickets") && !html.contains("Exact"));
    assert!(html.contains("tickets left: 1 of 2 sales. Stopped early: 1 of 2 sales."));
}

#[tokio::test]
async fn few_buyers_or_connections_still_meet_different_instances() {
    let cluster = Cluster::start(Plan::new(BINARY, 3)).await.unwrap();
    for (size, instances, contenders) in
        [("--buyers 2", 2, 2), ("--buyers 9 --connections 1", 3, 1)]
    {
        let row = &rows(&format!("load {} --strategy mutex {size}", urls(&cluster)), 0).await[0];
        assert!(row["instances"] == instances && row["contenders"] == contenders, "{row}");
    }
}

#[tokio::test]
async fn ctrl_c_keeps_the_finished_rows() {
    let cluster = Cluster::start(Plan::new(BINARY, 1)).await.unwrap();
    let words = "--json --strategy batch atomic row-lock --buyers 20 --rate 10";
    let mut load = boxoffice(&format!("load {} {words}", urls(&cluster)));
    let load = load.stdout(Stdio::piped()).spawn().unwrap();
    let api = &cluster.apis().unwrap()[0];
    while api.get::<Value>("/events").await.unwrap()["items"][1].is_null() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    kill(Pid::from_raw(load.id().unwrap() as i32), Signal::SIGINT).unwrap();
    let rows = printed(&load.wait_with_output().await.unwrap(), 130);
    assert!(rows[0]["strategy"] == "batch" && rows[0]["sold"] == 20 && rows[2].is_null(), "{rows}");
}

#[tokio::test]
async fn every_bundled_profile_runs() {
    let cluster = Cluster::start(Plan::new(BINARY, 2)).await.unwrap();
    for name in [
        "last-ticket",
        "flash-sale",
        "sustained",
        "many-events",
        "seats",
        "baskets",
        "after-the-sale",
    ] {
        let path = format!("load-tests/{name}.toml");
        let profile = Profile::read(path.as_ref()).unwrap();
        let row = &rows(
            &format!("load {} --strategy batch --buyers 300 --profile {path}", urls(&cluster)),
            0,
        )
        .await[0];
        assert_eq!((&row["verdict"], &row["buyers"]), (&"correct".into(), &300.into()), "{name}");
        assert_eq!(row["capacity"], profile.tickets * profile.events, "{name}");
    }
}

#[tokio::test]
async fn bad_usage_exits_2_and_names_the_cause() {
    let cluster = Cluster::start(Plan { flags: Vec::new(), ..Plan::new(BINARY, 1) }).await.unwrap();
    let (urls, profile) = (urls(&cluster), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&profile, "tikets = 5").unwrap();
    let cases = [
        (format!("load {urls} --strategy rowlock"), "choose from none, mutex"),
        (format!("load {urls} --strategy none"), "--lab"),
        (format!("load {urls} --strategy redlock"), "REDLOCK_URLS"),
        (format!("load {urls} --strategy atomic --profile load-tests/seats.toml"), "only `batch`"),
        (format!("load {urls} --profile /dev/null"), "it is empty"),
        (format!("load {urls} --buyers 0"), "buyers must be from 1"),
        (format!("load {urls} --profile {}", profile.path().display()), "unknown field `tikets`"),
        (
            format!("load --url {}/elsewhere", cluster.instances[0].url),
            "--url must lead to a running instance",
        ),
        (format!("audit {urls} {}", uuid::Uuid::nil()), "no event has this id"),
        ("demo --instances 0".into(), "--instances"),
        // 127.0.0.1 as one number, which is how a bare port would be read.
        ("load --url 2130706433".into(), "must look like http://"),
    ];
    for (words, cause) in cases {
        let output = boxoffice(&words).output().await.unwrap();
        assert!(
            output.status.code() == Some(2) && stderr(&output).contains(cause),
            "{words}: {output:?}"
        );
    }
}

#[tokio::test]
async fn chaos_spares_every_safe_strategy_and_catches_an_unsafe_one() {
    let results = rows("chaos --seconds 15 --seed 7 --work 20ms", 0).await;
    let goods: Vec<_> = results[strategy::ALL.len()..].iter().map(|row| &row["goods"]).collect();
    assert_eq!(goods, ["seats", "baskets"]);
    for (row, strategy) in results.iter().zip(strategy::ALL.iter().chain([&strategy::DEFAULT; 2])) {
        assert!(row["faults"].as_u64().unwrap() >= 10 && row["lost"] == 0, "{row}");
        assert!(!strategy.is_safe() || (row["verdict"] == "correct" && row["sold"] != 0), "{row}");
    }
    assert!(
        results[0]["strategy"] == "none" && results[0]["verdict"] != "correct",
        "{}",
        results[0]
    );
}

#[tokio::test]
async fn chaos_loses_nothing_through_failovers() {
    for row in rows("chaos --replicated --faults 1 --seed 1 --strategy batch zookeeper", 0).await {
        assert!(row["verdict"] == "correct" && row["sold"] != 0, "{row}");
        for kind in ["Postgres: FailOver", "pooler: Crash", "ZooKeeper: CutOffFollower"] {
            assert!(row["faults_by_kind"][kind].is_number(), "{row}");
        }
    }
}

#[tokio::test]
async fn bench_gives_an_audited_ratio_to_its_baseline() {
    let figure = &rows("bench --strategy row-lock --seconds 1 --rounds 1", 0).await[0];
    let number = |name: &str| figure[name].as_f64().unwrap();
    assert!(
        figure["verdict"] == "correct" && number("sold") > 0.0 && number("baseline") > 0.0,
        "{figure}"
    );
    assert!(
        (number("x_baseline") * number("baseline") - number("sold") / number("seconds")).abs()
            < 1.0,
        "{figure}"
    );
}
