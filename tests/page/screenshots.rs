//! Makes the pictures of the docs: `cargo test --test page -- --ignored screenshots`

use crate::{browser::Browser, support::Up};

#[tokio::test]
#[ignore = "writes docs/images"]
async fn screenshots() {
    let up = Up::start(&[]);
    let browser = Browser::sized(&up.url, 1440, 860).await;
    let save = async |name: &str| {
        browser.run("document.activeElement.blur(); scrollTo(0, 0)", ()).await;
        let path = format!("{}/docs/images/{name}.png", env!("CARGO_MANIFEST_DIR"));
        std::fs::write(path, browser.client.screenshot().await.unwrap()).unwrap();
    };
    browser.race().await;
    // Seats of whole pixels are all alike, which makes the file much smaller.
    let whole_pixels =
        "for (const map of lanes.querySelectorAll('.seats')) map.style.width = '715px'";
    browser.run(whole_pixels, ()).await;
    save("race").await;

    browser.click("#theme").await;
    browser.click("[href='#step']").await;
    browser.new_game("redis-setnx").await;
    browser.play("step-A step-A step-B lease-A step-B step-B step-B step-A").await;
    save("step").await;

    browser.click("#theme").await;
    browser.click("[href='#shop']").await;
    for seat in ["C-4", "C-5"] {
        browser.click(&format!("[data-seat={seat}]")).await;
    }
    browser.click("#hold").await;
    browser.click("#crowd").await;
    browser.sees("#crowd-state", "Of 50").await;
    browser.text("#crowd[aria-disabled=false]").await;
    save("shop").await;
}
