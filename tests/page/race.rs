use boxoffice::{
    domain::Event,
    http::Page,
    lab::cluster::{Cluster, Signal},
};
use fantoccini::key::Key;
use hyper::Method;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{TOKEN, Up, plan, until},
};

/// How many seats the lane's shape of this class covers, by Chromium's own geometry.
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
    let cluster = Cluster::start(plan(3, None)).await.unwrap();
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

    // A frozen instance keeps the first race going for as long as the test needs.
    cluster.instances[0].signal(Signal::SIGSTOP);
    api.post::<Value>("/web/api/race", &largest).await.unwrap();
    let refusal = api.post::<Value>("/web/api/race", &largest).await.unwrap_err();
    assert!(refusal.to_string().starts_with("409 busy"), "{refusal}");
    api.call(Method::DELETE, "/web/api/race", None).await.unwrap();
    cluster.instances[0].signal(Signal::SIGCONT);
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

#[tokio::test]
async fn the_controls_need_the_admin_token_and_the_page_asks_for_it() {
    let cluster = Cluster::start(plan(2, Some(TOKEN))).await.unwrap();
    let up = Up::attach(&cluster);
    for path in ["/web/api/race", "/web/api/games", "/web/api/failures/lost-update", "/events"] {
        let reply = up.api().call(Method::POST, path, Some(&json!({}))).await.unwrap();
        assert_eq!(reply.status, 401, "{path}");
    }

    let browser = Browser::open(&up.url).await;
    browser.fill("#token", &format!("a guess{}", Key::Enter)).await;
    assert_eq!(browser.text("#sign-in-error").await, "That is not the admin token.");
    assert_eq!(browser.texts("#start").await, [""; 0]);
    browser.fill("#token", &format!("{TOKEN}{}", Key::Enter)).await;
    browser.race().await;
    assert_eq!(browser.texts("#sign-in").await, [""; 0]);
    assert_eq!(browser.text("[data-strategy=batch] .verdict").await, "correct");
}

#[tokio::test]
async fn a_lost_connection_is_shown_as_such() {
    let mut cluster = Cluster::start(plan(2, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&up.url).await;
    assert_eq!(browser.text("#health.well").await, "2 instances");
    assert_eq!(browser.texts("#connection").await, [""; 0]);

    cluster.postgres.crash();
    assert!(browser.text("#connection").await.contains("Postgres"));
    cluster.postgres.restart().await.unwrap();
    until("the notice to go", async || browser.texts("#connection").await.is_empty()).await;

    drop(up);
    let is_lost = async || browser.text("#connection").await.starts_with("Connection lost.");
    until("the notice", is_lost).await;
    browser.click("#start").await;
    assert_eq!(browser.text("#race-error").await, "No answer came from boxoffice.");
}
