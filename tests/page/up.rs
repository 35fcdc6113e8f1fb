use std::process::Command;

use boxoffice::{
    domain::Event,
    http::Page,
    lab::{
        api::Api,
        cluster::{Cluster, Plan, Process},
    },
};
use bytes::Bytes;
use hyper::Method;
use serde_json::{Value, json};

use crate::support::{TOKEN, Up, plan, refusal, stderr};

/// Runs the commands that `up` printed, and returns what the last one answered.
fn paste(up: &Up) -> Value {
    let commands: Vec<&str> = up.welcome.lines().filter(|line| line.starts_with("  ")).collect();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &commands.join("\n")]).env("BOXOFFICE_ADMIN_TOKEN", TOKEN);
    let output = shell.env("no_proxy", "*").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let stdout = String::from_utf8(output.stdout).unwrap();
    serde_json::from_str(stdout.lines().last().unwrap()).unwrap()
}

#[tokio::test]
async fn the_printed_commands_sell_and_the_sale_survives_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--instances", "2", "--data-dir", folder.path().to_str().unwrap()];
    let audit = paste(&Up::start(&flags));
    assert_eq!((&audit["verdict"], &audit["sold"]), (&json!("correct"), &json!(2)));

    let up =
        Up::start(&[&flags[..], &["--admin-token", TOKEN, "--sales-token", "s3cret"]].concat());
    let seller = Api::new(&up.url, Some("s3cret")).unwrap();
    let events: Page<Event> = seller.get("/events").await.unwrap();
    assert_eq!((json!(events.items[0].id), events.items[0].sold), (audit["event_id"].clone(), 2));
    assert!(!up.welcome.contains(TOKEN) && !up.welcome.contains("s3cret"));
    assert_eq!(paste(&up)["sold"], 2);
}

#[tokio::test]
async fn with_no_token_only_this_machine_is_served() {
    assert!(refusal(&["up", "--listen", "0.0.0.0:0"]).contains("BOXOFFICE_ADMIN_TOKEN"));

    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let api = up.api();
    let headers = [
        ("origin", &*up.url, 200),
        ("origin", "http://other.test", 403),
        ("host", "other.test", 403),
    ];
    for path in ["/", "/web/api/status", "/events"] {
        for (name, value, status) in headers {
            let request = api.request(Method::GET, path).header(name, value).body(Bytes::new());
            assert_eq!(api.send(request.unwrap()).await.unwrap().status, status, "{path} {value}");
        }
    }
}

#[tokio::test]
async fn attaching_names_what_is_wrong_with_a_url() {
    let cluster = Cluster::start(plan(2, None)).await.unwrap();
    let addresses = cluster.addresses();
    let guarded = Process::instance(&plan(1, Some(TOKEN)), "guarded", &addresses).await.unwrap();
    let no_lab = Plan { flags: Vec::new(), ..plan(1, None) };
    let mut plain = Process::instance(&no_lab, "plain", &addresses).await.unwrap();
    let (balancer, open) = (Up::attach(&cluster), &cluster.instances[0].url);
    let says = |flags: &[&str], cause: &str| {
        let said = refusal(&[&["up", "--listen", "127.0.0.1:0", "--url"], flags].concat());
        assert!(said.contains(cause), "{said}");
    };
    says(&[&plain.url], "--lab");
    says(&[&guarded.url], "BOXOFFICE_ADMIN_TOKEN");
    says(&[open, "--admin-token", TOKEN], "has no token");
    says(&[&balancer.url], "is a balancer");
    says(&[open, "--instances", "2"], "cannot be used with");
    plain.crash();
    says(&[&plain.url], "no answer");

    // One instance under two names is still one.
    let up = Up::start(&["--url", open, &open.replace("127.0.0.1", "localhost")]);
    assert!(up.welcome.contains("with 1 instance."), "{}", up.welcome);
}
