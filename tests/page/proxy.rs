//! The page behind real nginx.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use boxoffice::lab::{
    api::Api,
    cluster::{Cluster, Signal},
};
use fantoccini::key::Key;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    browser::Browser,
    support::{TOKEN, Up, plan, until},
};

struct Nginx {
    child: Child,
    _folder: TempDir,
}

impl Nginx {
    async fn start(configuration: &str, address: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let paths = paths.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let path = folder.path().join("nginx.conf");
        fs::write(&path, configuration.replace("http {", &format!("http {{ {paths}"))).unwrap();
        // Debian keeps it where only root's PATH looks.
        let mut command = Command::new(which::which("nginx").unwrap_or("/usr/sbin/nginx".into()));
        command.args(["-e", "stderr", "-g", "daemon off; master_process off; pid nginx.pid;"]);
        command.arg("-p").arg(folder.path()).arg("-c").arg(path);
        let nginx = Self { child: command.spawn().expect("nginx"), _folder: folder };
        until("nginx", async || TcpStream::connect(address).is_ok()).await;
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[tokio::test]
async fn the_shipped_configuration_serves_the_page_and_the_api_through_a_restart() {
    let cluster = Cluster::start(plan(2, Some(TOKEN))).await.unwrap();
    let (mut up, address) = (Up::attach(&cluster), free_address());
    let servers = cluster.instances.iter().map(|one| one.url.replace("http://", "server ") + ";");
    let configuration = include_str!("../../deploy/nginx.conf")
        .replace("server app:8080;", &servers.collect::<String>())
        .replace("http://page:8080", &up.url)
        .replace("listen 8080", &format!("listen {address}"));
    let _nginx = Nginx::start(&configuration, &address).await;

    let api = Api::new(&address, Some(TOKEN)).unwrap();
    api.post::<Value>("/events", json!({"name": "By proxy", "capacity": 1})).await.unwrap();
    let browser = Browser::open(&format!("http://{address}/#step?moves=AB")).await;
    browser.fill("#token", &format!("{TOKEN}{}", Key::Enter)).await;
    browser.settle().await;

    up.signal(Signal::SIGKILL);
    browser.sees("#connection", "Connection lost.").await;
    browser.click("#step-A").await;
    assert_eq!(browser.text("#step-error").await, "No answer came from boxoffice (502).");
    up.start_again();
    browser.sees("#step-note", "replayed your 2 moves").await;
    browser.play("step-A step-B").await;
    assert_eq!(browser.text(".challenge .verdict").await, "oversold");
}

#[tokio::test]
async fn the_student_link_works_under_a_proxys_path() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let (students, address) = (free_address(), free_address());
    let url = format!("http://{address}/lab");
    let up = Up::attach_with(&cluster, &["--students", &students, "--student-url", &url]);
    let configuration = format!(
        "events {{}} http {{ access_log off;
            server {{ listen {address}; location /lab/ {{ proxy_pass http://{students}/; }} }}
        }}"
    );
    let _nginx = Nginx::start(&configuration, &address).await;

    let browser = Browser::phone(&format!("{}#step", up.student_link())).await;
    browser.play("step-A step-B step-A step-B").await;
    assert_eq!(browser.text(".challenge .verdict").await, "oversold");
}
