//! What all views share: the token, the links, the theme, and outages.

use boxoffice::lab::cluster::Cluster;
use fantoccini::key::Key;
use hyper::Method;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{TOKEN, Up, plan},
};

#[tokio::test]
async fn the_controls_need_the_admin_token_and_the_page_asks_for_it() {
    let cluster = Cluster::start(plan(2, Some(TOKEN))).await.unwrap();
    let up = Up::attach(&cluster);
    for path in
        ["/web/api/race", "/web/api/games", "/web/api/failures/x", "/web/api/shop", "/events"]
    {
        let reply = up.api().call(Method::POST, path, Some(&json!({}))).await.unwrap();
        assert_eq!(reply.status, 401, "{path}");
    }

    let browser = Browser::open(&up.url).await;
    browser.fill("#token", &format!("a guess{}", Key::Enter)).await;
    assert_eq!(browser.text("#sign-in-error").await, "That is not the admin token.");
    browser.fill("#token", &format!("another{}", Key::Enter)).await;
    browser.sees("#sign-in-error", "either (try 2)").await;
    assert_eq!(browser.texts("#start").await, [""; 0]);

    // A token that is left from an earlier run was not typed now.
    browser.run("sessionStorage.setItem('boxoffice-admin-token', 'stale')", ()).await;
    browser.client.refresh().await.unwrap();
    browser.text("#sign-in").await;
    assert_eq!(browser.texts("#sign-in-error").await, [""; 0]);

    browser.fill("#token", &format!("{TOKEN}{}", Key::Enter)).await;
    browser.race().await;
    assert_eq!(browser.texts("#sign-in").await, [""; 0]);
    assert_eq!(browser.text("[data-strategy=batch] .verdict").await, "correct");
}

#[tokio::test]
async fn settings_and_the_theme_survive_a_reload_and_have_links() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&up.url).await;
    let paper = async || browser.run("return getComputedStyle(document.body).background", ()).await;
    let light = paper().await;
    browser.click("#theme").await;
    browser.fill("[name=tickets]", "7").await;
    browser.click("label:has([value=none])").await;
    let link = browser.client.current_url().await.unwrap();
    browser.click("[href='#step']").await;
    browser.new_game("mutex").await;

    browser.client.refresh().await.unwrap();
    assert_eq!(browser.text("#playing").await, "mutex");
    assert_ne!(paper().await, light);
    browser.click("[href='#race']").await;
    browser.sees("#race-form label:has(:checked)", "mutex").await;
    assert_eq!(browser.client.current_url().await.unwrap(), link);
    assert_eq!(browser.find("[name=tickets]").await.prop("value").await.unwrap().unwrap(), "7");
    assert!(!browser.texts("#race-form label:has(:checked)").await.contains(&"none".into()));

    browser.client.goto(&format!("{}/#step?strategy=none&moves=ABAB", up.url)).await.unwrap();
    assert_eq!(browser.text(".challenge .verdict").await, "oversold");
    browser.client.goto(&format!("{}/#step?strategy=zookeeper", up.url)).await.unwrap();
    browser.sees("#step-note", "strategy=zookeeper, which is not on offer").await;

    let docs = browser.find("#docs").await.prop("href").await.unwrap().unwrap();
    browser.client.goto(&docs).await.unwrap();
    browser.sees(".opblock-summary", "/purchases").await;
}

#[tokio::test]
async fn an_outage_is_named_and_the_other_instances_carry_on() {
    let mut cluster = Cluster::start(plan(3, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let (api, browser) = (up.api(), Browser::open(&up.url).await);
    assert_eq!(browser.text("#health.well").await, "3 instances");
    assert_eq!(browser.texts("#connection").await, [""; 0]);

    cluster.instances[0].crash();
    for _ in 0..3 {
        assert_eq!(api.call(Method::GET, "/docs/", None).await.unwrap().status, 200);
    }
    for _ in 0..3 {
        api.post::<Value>("/events", json!({"name": "On", "capacity": 1})).await.unwrap();
        let game = json!({"strategy": "none", "event": "On", "moves": "ABAB"});
        let game: Value = api.post("/web/api/games", game).await.unwrap();
        assert!(game["challenge"].as_str().unwrap().contains("You did it"), "{game}");
    }

    cluster.postgres.crash();
    browser.sees("#connection", "Postgres cannot be used").await;
    cluster.postgres.restart().await.unwrap();
    cluster.instances[0].restart().await.unwrap();
    browser.sees("#health.well", "3 instances").await;
    assert_eq!(browser.texts("#connection").await, [""; 0]);
}
