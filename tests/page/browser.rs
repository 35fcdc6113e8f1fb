//! What a visitor does and sees.

use std::time::Duration;

use fantoccini::{
    Client, Locator,
    actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction, TouchActions},
    elements::Element,
};
use serde_json::Value;

use crate::{driver::Driver, support::until};

pub struct Browser {
    pub client: Client,
    pub driver: Driver,
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        Self::sized(url, 1440, 860).await
    }

    pub async fn phone(url: &str) -> Self {
        Self::sized(url, 390, 700).await
    }

    pub async fn sized(url: &str, width: u32, height: u32) -> Self {
        let (driver, client) = Driver::start(width, height).await;
        client.goto(url).await.unwrap();
        Self { client, driver }
    }

    pub async fn run(&self, script: &str, argument: impl Into<Value>) -> Value {
        self.client.execute(script, vec![argument.into()]).await.unwrap()
    }

    /// The text of every match that a user can see.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((found) => found.checkVisibility({visibilityProperty: true}))
            .map((found) => found.textContent.trim().replace(/\\s+/g, ' '))";
        serde_json::from_value(self.run(script, selector).await).unwrap()
    }

    /// Waits until there is a match that a user can see.
    pub async fn text(&self, selector: &str) -> String {
        let mut texts = Vec::new();
        until(selector, async || {
            texts = self.texts(selector).await;
            !texts.is_empty()
        })
        .await;
        texts.remove(0)
    }

    /// Waits until a match that a user can see has these words, and returns all its text.
    pub async fn sees(&self, selector: &str, words: &str) -> String {
        let mut found = None;
        until(&format!("`{words}` in {selector}"), async || {
            found = self.texts(selector).await.into_iter().find(|text| text.contains(words));
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    pub async fn sees_no(&self, selector: &str) {
        until(&format!("{selector} to go"), async || self.texts(selector).await.is_empty()).await;
    }

    /// Whether all of it can be seen without scrolling.
    pub async fn is_on_screen(&self, selector: &str) -> bool {
        let script = "const box = document.querySelector(arguments[0]).getBoundingClientRect();
            return box.height > 0 && box.top >= 0 && box.bottom <= innerHeight";
        self.run(script, selector).await == true
    }

    pub async fn scrolls_sideways(&self) -> bool {
        self.run("return document.documentElement.scrollWidth > innerWidth", ()).await == true
    }

    /// The middle of it on the screen, once it is clear of the dock.
    pub async fn spot(&self, selector: &str) -> (f64, f64) {
        self.text(selector).await;
        let script = "const found = document.querySelector(arguments[0]);
            if (!found.closest('.dock')) found.scrollIntoView({block: 'center'});
            const box = found.getBoundingClientRect();
            return [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)]";
        serde_json::from_value(self.run(script, selector).await).unwrap()
    }

    pub async fn tap(&self, selector: &str) {
        self.tap_at(self.spot(selector).await).await;
    }

    pub async fn tap_at(&self, spot: (f64, f64)) {
        let finger = presses(spot, 1).fold(TouchActions::new("finger".into()), InputSource::then);
        self.client.perform_actions(finger).await.unwrap();
    }

    pub async fn double_click(&self, selector: &str) {
        let clicks = presses(self.spot(selector).await, 2);
        let mouse = clicks.fold(MouseActions::new("mouse".into()), InputSource::then);
        self.client.perform_actions(mouse).await.unwrap();
    }

    pub async fn find(&self, selector: &str) -> Element {
        self.text(selector).await;
        self.client.find(Locator::Css(selector)).await.unwrap()
    }

    pub async fn click(&self, selector: &str) {
        self.spot(selector).await;
        self.find(selector).await.click().await.unwrap();
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        let input = self.find(selector).await;
        input.clear().await.unwrap();
        input.send_keys(text).await.unwrap();
    }

    /// Types at whatever has the focus.
    pub async fn press(&self, keys: &str) {
        self.client.active_element().await.unwrap().send_keys(keys).await.unwrap();
    }

    /// Starts the race that the form describes, and skips its replay.
    pub async fn race(&self) {
        self.click("#start").await;
        self.text("#lanes[data-state=over]").await;
        self.find("#scrubber").await.send_keys(&fantoccini::key::Key::End).await.unwrap();
        self.sees_no(".undecided").await;
    }

    pub async fn new_game(&self, strategy: &str) {
        self.settle().await;
        self.spot("#strategy").await;
        self.find("#strategy").await.select_by_label(strategy).await.unwrap();
        self.sees("#playing", strategy).await;
        self.settle().await;
    }

    /// Clicks the board's buttons by their ids.
    pub async fn play(&self, buttons: &str) {
        for button in buttons.split(' ') {
            self.settle().await;
            self.click(&format!("#{button}")).await;
        }
        self.settle().await;
    }

    /// Waits until every move has been answered.
    pub async fn settle(&self) {
        self.text("#game[aria-busy=false]").await;
        assert_eq!(self.texts("#step-error").await, [""; 0]);
    }
}

fn presses((x, y): (f64, f64), times: usize) -> impl Iterator<Item = PointerAction> {
    let button = MOUSE_BUTTON_LEFT;
    let press = move |_| [PointerAction::Down { button }, PointerAction::Up { button }];
    let arrive = PointerAction::MoveTo { duration: Some(Duration::ZERO), x, y };
    [arrive].into_iter().chain((0..times).flat_map(press))
}
