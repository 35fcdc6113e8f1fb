use std::fs;

use boxoffice::lab::cluster::Cluster;
use serde_json::Value;

use crate::{
    browser::Browser,
    support::{TOKEN, boxoffice, plan, refusal, stderr, with_work},
};

/// Runs the command, and opens its report. Also returns the command's JSON.
async fn open_report(arguments: &[&str]) -> (Browser, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("<b>report.html");
    let output = boxoffice(arguments).args(["--json", "--report"]).arg(&path).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(stderr(&output).contains(path.to_str().unwrap()));
    let html = fs::read_to_string(&path).unwrap();
    for unwanted in ["<script", "<link", "src=", "href=", "@import", TOKEN] {
        assert!(!html.contains(unwanted), "{unwanted}");
    }
    let browser = Browser::open(url::Url::from_file_path(&path).unwrap().as_str()).await;
    assert!(browser.text(".facts code").await.ends_with("<b>report.html'"));
    (browser, serde_json::from_slice(&output.stdout).unwrap())
}

#[tokio::test]
async fn a_load_report_draws_the_rows_and_keeps_the_token_out() {
    let cluster = Cluster::start(with_work(plan(1, Some(TOKEN)))).await.unwrap();
    let (browser, rows) = open_report(&[
        "load",
        "--url",
        &cluster.instances[0].url,
        "--admin-token",
        TOKEN,
        "--buyers=500",
        "--strategy=none,batch",
    ])
    .await;
    let counts: Vec<String> = rows.iter().map(|row| format!("{} of 100", row["sold"])).collect();
    assert_eq!(browser.texts(".count").await, counts);
    assert_eq!(browser.texts(".lane .verdict").await, ["oversold", "correct"]);
    assert_eq!(browser.texts(".bars").await.len(), 4);
    assert_eq!(browser.texts(".curves polyline").await.len(), 2);
    assert!(browser.text(".facts").await.contains("GiB of memory"));

    let widths = "return [...document.querySelectorAll('.bar')].map((bar) => bar.getBBox().width)";
    let widths: Vec<f64> = serde_json::from_value(browser.run(widths, ()).await).unwrap();
    assert!((widths[0] / widths[1] * 100.0 - rows[0]["sold"].as_f64().unwrap()).abs() < 1.0);
}

#[tokio::test]
async fn a_scenario_report_has_both_timelines_and_the_versions() {
    let (browser, runs) = open_report(&["scenario", "lost-update"]).await;
    for run in runs {
        let marks = format!(".{} .tracks .mark", run["variant"].as_str().unwrap());
        assert_eq!(browser.texts(&marks).await.len(), run["steps"].as_array().unwrap().len());
    }
    let facts = browser.text(".facts").await;
    assert!(facts.split_once("Postgres").unwrap().1.starts_with(char::is_numeric), "{facts}");
}

#[tokio::test]
async fn a_compare_report_draws_each_rate_where_it_belongs() {
    let words = ["compare", "--strategy=atomic,row-lock", "--latency=0,20ms", "--seconds=1"];
    let (browser, mut rows) = open_report(&words).await;
    assert_eq!(browser.texts(".line-chart polyline").await.len(), 3 * 2);
    assert!(browser.text(".finding").await.starts_with("Fastest: atomic"));

    let from_the_top = "return [...document.querySelector('.line-chart').querySelectorAll('title')]
        .map((title) => [title.parentNode.getCTM().f, title.textContent])
        .sort((a, b) => a[0] - b[0]).map(([, text]) => text)";
    let dots: Vec<String> = serde_json::from_value(browser.run(from_the_top, ()).await).unwrap();
    let rate = |row: &serde_json::Value| row["sales_per_second"].as_f64().unwrap();
    rows.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
    let slowest = rows[0]["strategy"].as_str().unwrap();
    assert!(dots.len() == 4 && dots[3].starts_with(&format!("{slowest}, 20 ms")), "{dots:?}");
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing/report.html"), folder.path().into()] {
        for command in ["demo", "scenario", "compare"] {
            let said = refusal(&[command, "--report", path.to_str().unwrap()]);
            assert!(said.starts_with("error: --report: cannot write"), "{said}");
        }
    }
}
