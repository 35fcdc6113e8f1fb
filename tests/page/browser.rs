//! Headless Chromium, driven through chromedriver. Both are looked for on the PATH.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use fantoccini::{Client, ClientBuilder, Locator, elements::Element};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, Uid},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::until;

const INSTALL: &str = "run `apt-get install chromium chromium-driver`";

pub struct Browser {
    pub client: Client,
    _driver: Driver,
}

/// chromedriver and its Chromium, in a process group and a folder of their own.
struct Driver(Child, TempDir);

impl Drop for Driver {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL).unwrap();
        self.0.wait().unwrap();
        // Chromium's processes may still be writing as they die.
        (0..100).find(|_| fs::remove_dir_all(self.1.path()).is_ok());
    }
}

impl Browser {
    pub async fn open(url: &str) -> Self {
        Self::sized(url, 1440, 860).await
    }

    pub async fn sized(url: &str, width: u32, height: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", folder.path()).env("HOME", folder.path());
        command.stdout(File::create(&log).unwrap()).stderr(Stdio::null()).process_group(0);
        let driver = Driver(command.spawn().expect(INSTALL), folder);
        let port = || {
            let log = fs::read_to_string(&log).unwrap();
            Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned())
        };
        until("chromedriver", async || port().is_some()).await;

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--hide-scrollbars",
            "--disable-lcd-text",
        ];
        args.extend(Uid::effective().is_root().then_some("--no-sandbox"));
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let binary = names.iter().find_map(|name| which::which(name).ok()).expect(INSTALL);
        let screen = json!({"width": width, "height": height, "pixelRatio": 1, "touch": false, "mobile": false});
        let options =
            json!({"binary": binary, "args": args, "mobileEmulation": {"deviceMetrics": screen}});
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities([("goog:chromeOptions".to_owned(), options)].into_iter().collect())
            .connect(&format!("http://127.0.0.1:{}", port().unwrap()))
            .await
            .unwrap();
        client.goto(url).await.unwrap();
        Self { client, _driver: driver }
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

    pub async fn find(&self, selector: &str) -> Element {
        self.text(selector).await;
        self.client.find(Locator::Css(selector)).await.unwrap()
    }

    pub async fn click(&self, selector: &str) {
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
        until("the verdicts", async || self.texts(".undecided").await.is_empty()).await;
    }

    pub async fn new_game(&self, strategy: &str) {
        self.settle().await;
        self.run("document.getElementById('strategy').focus()", ()).await;
        self.find("#strategy").await.select_by_label(strategy).await.unwrap();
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
