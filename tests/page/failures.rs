use boxoffice::lab::{cluster::Cluster, scenario};
use serde_json::Value;

use crate::{
    browser::Browser,
    support::{Up, plan},
};

#[tokio::test]
async fn a_failure_is_shown_broken_and_fixed_with_the_damage_marked() {
    let up = Up::start(&["--instances", "1"]);
    let browser = Browser::phone(&format!("{}/#failures", up.url)).await;
    browser.click("label:has([value=lost-update])").await;
    assert_eq!(browser.texts("#failures-form label").await.len(), scenario::ALL.len());
    browser.click("#run").await;
    // The result is kept while another scenario is looked at.
    browser.click("label:has([value=crash-without-expiry])").await;
    browser.sees("[data-scenario] dd", "progress: while a ticket is left").await;
    browser.click("label:has([value=lost-update])").await;

    assert_eq!(browser.text(".broken header .verdict").await, "promise broken");
    assert_eq!(browser.text(".fixed header .verdict").await, "promise kept");
    assert_eq!(browser.texts(".broken .moments .damage").await.len(), 1);
    assert_eq!(browser.texts(".fixed .moments .damage").await.len(), 0);
    assert!(browser.text(".broken .moments .cause").await.starts_with("B BEGIN; SELECT"));
    assert!(browser.texts(".fixed .moments li").await.len() > 3);
    assert!(!browser.scrolls_sideways().await);
    assert!(browser.text(".tracks .note").await.contains("BEGIN"));
    let smallest = "return Math.min(...[...document.querySelectorAll('.tracks *')]
        .map((part) => parseFloat(getComputedStyle(part).fontSize)))";
    assert!(browser.run(smallest, ()).await.as_f64().unwrap() >= 12.0);

    browser.client.refresh().await.unwrap();
    assert_eq!(browser.text(".scenario h2").await, "lost-update");
    // A run that fails leaves the result before it.
    drop(up);
    browser.click("#run").await;
    assert_eq!(browser.text("#failures-error").await, "No answer came from boxoffice.");
    assert_eq!(browser.text(".broken header .verdict").await, "promise broken");
}

#[tokio::test]
async fn failures_say_that_they_need_servers_of_their_own() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&format!("{}/#failures", up.url)).await;
    assert!(browser.text("#failures-unavailable").await.contains("launched itself"));
    let refusal = up.api().post::<Value>("/web/api/failures/lost-update", ()).await.unwrap_err();
    assert!(refusal.to_string().contains("launched itself"), "{refusal}");
}
