//! A headless browser: Chromium, or with `BOXOFFICE_BROWSER=firefox`, Firefox. It and its
//! WebDriver are looked for on the PATH.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, Uid},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::until;

/// The WebDriver and its browser, in a process group and a folder of their own.
pub struct Driver(Child, TempDir);

impl Driver {
    pub async fn start(width: u32, height: u32) -> (Self, Client) {
        let is_firefox = match std::env::var("BOXOFFICE_BROWSER").as_deref() {
            Ok("firefox") => true,
            Ok("chromium" | "") | Err(_) => false,
            Ok(other) => panic!("BOXOFFICE_BROWSER must be chromium or firefox, not {other}"),
        };
        let (program, announcement, options) = match is_firefox {
            true => ("geckodriver", "Listening on 127.0.0.1:", firefox()),
            false => ("chromedriver", "successfully on port ", chromium(width, height)),
        };
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new(find(&[program]));
        command.arg("--port=0").env("TMPDIR", folder.path()).env("HOME", folder.path());
        command.stdout(File::create(&log).unwrap()).stderr(Stdio::null()).process_group(0);
        let driver = Self(command.spawn().unwrap(), folder);
        let port = || {
            let log = fs::read_to_string(&log).unwrap();
            Some(log.split_once(announcement)?.1.split_once(['.', '\n'])?.0.to_owned())
        };
        until(program, async || port().is_some()).await;

        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(serde_json::from_value(options).unwrap())
            .connect(&format!("http://127.0.0.1:{}", port().unwrap()))
            .await
            .unwrap();
        if is_firefox {
            client.set_window_size(width, height).await.unwrap();
        }
        (driver, client)
    }

    pub fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        self.0.wait().unwrap();
        // The browser's processes may still be writing as they die.
        (0..100).find(|_| fs::remove_dir_all(self.1.path()).is_ok());
    }
}

fn find(names: &[&str]) -> PathBuf {
    let found = names.iter().find_map(|name| which::which(name).ok());
    found.unwrap_or_else(|| panic!("{} is not on the PATH; see docs/web-page.md", names[0]))
}

fn chromium(width: u32, height: u32) -> Value {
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
    let binary = find(&["chromium", "chromium-browser", "google-chrome"]);
    let screen =
        json!({"width": width, "height": height, "pixelRatio": 1, "touch": false, "mobile": false});
    json!({"goog:chromeOptions": {"binary": binary, "args": args, "mobileEmulation": {"deviceMetrics": screen}}})
}

fn firefox() -> Value {
    let binary = find(&["firefox", "firefox-esr"]);
    json!({"moz:firefoxOptions": {"binary": binary, "args": ["-headless"]}})
}
