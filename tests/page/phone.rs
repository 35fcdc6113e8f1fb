//! A small screen, a finger, and a tab that is put to sleep.

use boxoffice::{
    domain::Event,
    http::Page,
    lab::cluster::{Cluster, Signal},
};

use crate::{
    browser::Browser,
    support::{STUDENTS, Up, plan, until},
};

#[tokio::test]
async fn the_buttons_stay_under_the_finger_and_the_verdict_is_on_screen() {
    let cluster = Cluster::start(plan(2, None)).await.unwrap();
    let up = Up::attach_with(&cluster, STUDENTS);
    let browser = Browser::phone(&format!("{}#step", up.student_link())).await;
    browser.settle().await;
    let (a, b) = (browser.spot("#step-A").await, browser.spot("#step-B").await);
    for (steps, spot) in (1..).zip([a, b, a, b]) {
        browser.tap_at(spot).await;
        until("the step", async || browser.texts(".moments li").await.len() == steps).await;
        assert_eq!((browser.spot("#step-A").await, browser.spot("#step-B").await), (a, b));
    }
    assert_eq!(browser.text(".challenge .verdict").await, "oversold");
    assert!(browser.is_on_screen(".challenge").await);

    browser.tap("#show-source").await;
    browser.text("#source").await;
    assert!(!browser.scrolls_sideways().await);
    let fits = "const source = document.getElementById('source');
        return source.scrollWidth <= source.clientWidth && parseFloat(getComputedStyle(source).fontSize) >= 13";
    assert_eq!(browser.run(fits, ()).await, true);

    drop(up);
    browser.tap_at(a).await;
    browser.text("#step-error").await;
    assert!(browser.is_on_screen("#step-error").await);
    assert_eq!(browser.spot("#step-A").await, a);
}

#[tokio::test]
async fn a_tab_that_slept_through_the_end_of_its_game_carries_on() {
    let cluster = Cluster::start(plan(2, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::phone(&format!("{}/#step?strategy=row-lock&moves=AB", up.url)).await;
    browser.sees("#waiters", "B").await;

    browser.driver.signal(Signal::SIGSTOP);
    let postgres = boxoffice::store::connect(&cluster.postgres.url).await.unwrap();
    let is_free = "SELECT FROM events FOR UPDATE SKIP LOCKED";
    until("the game's end", async || postgres.query(is_free, &[]).await.unwrap().len() == 1).await;
    browser.driver.signal(Signal::SIGCONT);

    browser.sees("#step-note", "a new one has replayed your 2 moves").await;
    assert_eq!(browser.texts("#holders, #waiters").await, ["A", "B"]);
    browser.press("aaaaaabbbbbb").await;
    assert_eq!(browser.text(".challenge .verdict").await, "not oversold");
    let events: Page<Event> = up.api().get("/events").await.unwrap();
    assert_eq!(events.items.iter().map(|event| event.sold).collect::<Vec<_>>(), [0, 1]);
}
