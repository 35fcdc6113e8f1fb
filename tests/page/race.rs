use boxoffice::{
    domain::Event,
    http::Page,
    lab::cluster::{Cluster, Plan, Signal},
    shop::Server,
};
use fantoccini::key::Key;
use hyper::Method;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{Up, plan, until, with_work},
};

/// How many seats the lane's shape of this class covers, by the browser's own geometry.
async fn seats(browser: &Browser, strategy: &str, class: &str) -> i64 {
    let script = "const shape = document.querySelector(arguments[0]), box = shape.getBBox();
        let seats = 0;
        for (let x = 0.5; x < box.width; x++)
            for (let y = 0.5; y < box.height; y++) seats += shape.isPointInFill({x, y});
        return seats";
    browser.run(script, format!("[data-strategy={strategy}] .{class}")).await.as_i64().unwrap()
}

#[tokio::test]
async fn a_race_ends_with_verdicts_and_seats_that_match_postgres() {
    let cluster = Cluster::start(with_work(plan(3, None))).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&up.url).await;
    browser.race().await;

    let names = browser.texts("#lanes h3").await;
    assert_eq!(names, ["none", "mutex", "optimistic", "row-lock", "batch"]);
    let verdicts = browser.texts("#lanes .verdict").await;
    assert_eq!(verdicts, ["oversold", "oversold", "correct", "correct", "correct"]);
    assert!(browser.text("#lanes .why").await.contains("sold beyond capacity"));
    assert_eq!(browser.texts("#lanes .figures dd").await.len(), 3 * names.len());

    let events: Page<Event> = up.api().get("/events").await.unwrap();
    for name in &names {
        let event = events.items.iter().rfind(|event| event.strategy == *name).unwrap();
        let sold = up.api().orders(event.id).await.unwrap().len() as i64;
        let count = browser.text(&format!("[data-strategy={name}] .count")).await;
        assert_eq!(count, format!("{sold} of 100"));
        assert_eq!(seats(&browser, name, "taken").await, 100);
        assert_eq!(seats(&browser, name, "spill").await, sold - 100);
    }

    // The replay starts from empty halls, and gives no verdict away.
    browser.press(&Key::Home).await;
    assert_eq!(seats(&browser, "none", "taken").await, 0);
    assert_eq!(browser.texts("#lanes .verdict").await, [""; 0]);
    browser.click("#play").await;
    until("seats to fill", async || seats(&browser, "none", "taken").await > 0).await;

    let report = up.api().call(Method::GET, "/web/api/race/report", None).await.unwrap();
    assert!(String::from_utf8_lossy(&report.body).contains("Exact: 3 of 5 sales"));
}

#[tokio::test]
async fn inputs_are_capped_and_one_race_runs_at_a_time() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let api = up.api();
    let largest =
        json!({"strategies": ["row-lock"], "tickets": 10_000, "buyers": 30_000, "instances": 1});
    let too_much = [
        ("tickets", json!(10_001)),
        ("tickets", json!(0)),
        ("buyers", json!(30_001)),
        ("instances", json!(2)),
        ("strategies", json!([])),
        ("strategies", json!(["luck"])),
        ("strategies", json!(["redis-lock"])),
    ];
    for (field, value) in too_much {
        let mut entry = largest.clone();
        entry[field] = value;
        let refusal = api.post::<Value>("/web/api/race", entry).await.unwrap_err().to_string();
        assert!(refusal.starts_with(&format!("422 invalid_request: {field}")), "{refusal}");
    }

    api.post::<Value>("/web/api/race", &largest).await.unwrap();
    let refusal = api.post::<Value>("/web/api/race", &largest).await.unwrap_err();
    assert!(refusal.to_string().starts_with("409 busy"), "{refusal}");
    api.call(Method::DELETE, "/web/api/race", None).await.unwrap();
    let is_over = async || api.get::<Value>("/web/api/race").await.unwrap()["running"] == false;
    until("the race to stop", is_over).await;

    // A visitor sees the race that somebody else began, and 10,000 seats are still four shapes.
    api.post::<Value>("/web/api/race", &largest).await.unwrap();
    let browser = Browser::open(&up.url).await;
    until("a live sale", async || !browser.text("#lanes .count").await.starts_with("0 ")).await;
    assert_eq!(seats(&browser, "row-lock", "hall").await, 10_000);
    assert_eq!(browser.texts("#lanes .seats *").await.len(), 4);
    api.call(Method::DELETE, "/web/api/race", None).await.unwrap();
    browser.text("#lanes[data-state=over]").await;
}

/// Far more than is sold before a test has its say.
const LONG_RACE: &str = "#race?strategies=row-lock&strategies=batch&tickets=10000&buyers=30000";

#[tokio::test]
async fn a_double_click_starts_one_race_and_a_stopped_one_is_not_called_correct() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&format!("{}/{LONG_RACE}", up.url)).await;
    browser.double_click("#start").await;
    until("a live sale", async || !browser.text("#lanes .count").await.starts_with("0 ")).await;
    assert_eq!(browser.texts("#lanes .status").await, ["selling", "waiting"]);

    browser.click("#stop").await;
    browser.sees("#race-summary", "stopped before every buyer had a turn").await;
    browser.find("#scrubber").await.send_keys(&Key::End).await.unwrap();
    assert_eq!(browser.texts("#lanes :is(.verdict, .status)").await, ["stopped", "did not start"]);
    browser.run("scrollTo(0, document.body.scrollHeight)", ()).await;
    assert!(browser.is_on_screen("#scrubber").await);
}

#[tokio::test]
async fn a_report_is_of_the_race_that_was_asked_for() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let (api, mut ids) = (up.api(), Vec::new());
    for tickets in [3, 5] {
        let entry =
            json!({"strategies": ["batch"], "tickets": tickets, "buyers": 9, "instances": 1});
        let race: Value = api.post("/web/api/race", entry).await.unwrap();
        ids.push(race["id"].as_str().unwrap().to_owned());
        let is_over = async || api.get::<Value>("/web/api/race").await.unwrap()["running"] == false;
        until("the race's end", is_over).await;
    }
    // Stop comes too late to have stopped anything.
    let path = format!("/web/api/race?id={}", ids[0]);
    let first: Value = api.call(Method::DELETE, &path, None).await.unwrap().json().unwrap();
    assert_eq!(first["summary"], "9 buyers for 3 tickets on 1 instance.");
    let report = api.call(Method::GET, &path.replace('?', "/report?"), None).await.unwrap();
    assert!(String::from_utf8_lossy(&report.body).contains("went after 3 tickets"));
}

#[tokio::test]
async fn a_strategy_whose_server_is_down_says_so_and_the_others_race() {
    let plan = Plan { servers: vec![Server::Redis], ..plan(1, None) };
    let mut cluster = Cluster::start(plan).await.unwrap();
    let up = Up::attach(&cluster);
    cluster.redis.as_mut().unwrap().crash();
    let link = format!("{}/#race?strategies=redis-lock&strategies=batch", up.url);
    let browser = Browser::open(&link).await;
    browser.race().await;
    assert_eq!(browser.texts("#lanes :is(.verdict, .status)").await, ["did not start", "correct"]);
    let why = browser.text("#lanes .why").await;
    assert!(why.starts_with("A trial purchase failed") && why.contains("Redis"), "{why}");
}

#[tokio::test]
async fn a_race_does_not_go_on_selling_after_a_restart() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let mut up = Up::attach(&cluster);
    let browser = Browser::open(&format!("{}/{LONG_RACE}", up.url)).await;
    browser.click("#start").await;
    browser.sees("#lanes .status", "selling").await;

    up.signal(Signal::SIGKILL);
    browser.sees("#connection", "Connection lost.").await;
    browser.sees("#lanes .status", "no news").await;
    browser.click("#start").await;
    assert_eq!(browser.text("#race-error").await, "No answer came from boxoffice.");

    up.start_again();
    browser.sees("#race-error", "its end is unknown").await;
    assert_eq!(browser.texts("#lanes .status").await, ["no result"; 2]);
    assert_eq!(browser.texts("#connection").await, [""; 0]);
    browser.client.goto(&format!("{}/#race?strategies=batch", up.url)).await.unwrap();
    browser.click("#start").await;
    assert_eq!(browser.text("#lanes .verdict").await, "correct");
    assert_eq!(browser.texts("#race-error").await, [""; 0]);
}
