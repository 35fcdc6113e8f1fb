//! Metrics and logs.

use hyper::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn metrics_count_outcomes_under_bounded_labels() {
    let cluster = start(plan(1, &[])).await;
    let show = Show::new(&cluster, "batch", 3).await;
    let api = show.api(0);
    let hold = show.hold(0, "ana", 1).await.order();
    show.settle(0, hold.id, "confirm").await.order();
    let show = show.clone().with(json!({"strategy": "optimistic"})).await;
    let both = async { tokio::join!(show.buy(0, "ben", 1), show.buy(0, "cy", 2)) };
    HeldRow::lock(&cluster, &show).await.release_into(2, both).await;
    let show = show.with(json!({"strategy": "db-lock", "capacity": 9})).await;
    assert_eq!(
        tally(&[show.buy_with_key(0, "k").await, show.buy_with_key(0, "k").await]),
        "1 placed, 1 replayed"
    );

    for (series, expected) in [
        (r#"sales_total{strategy="batch",outcome="placed"}"#, 1.0),
        (r#"sales_total{strategy="optimistic",outcome="sold_out"}"#, 1.0),
        (r#"sales_total{strategy="db-lock",outcome="replayed"}"#, 1.0),
        (r#"settlements_total{action="confirm",outcome="done"}"#, 1.0),
        (r#"retries_total{strategy="optimistic"}"#, 1.0),
        (r#"lock_wait_seconds_count{strategy="db-lock"}"#, 2.0),
        ("waiting_requests", 0.0),
    ] {
        assert_eq!(metric(api, series).await, expected, "{series}");
    }
    assert!(metric(api, "batch_size_count").await >= 1.0);
    let job_runs = r#"job_runs_total{job_name="expire-holds",result="succeeded"}"#;
    eventually("a job has run", async || metric(api, job_runs).await > 0.0).await;

    // A token that is claimed between a holder's read and its write shuts that holder out.
    let mut db = connect(&cluster).await;
    let rival = "
        CREATE FUNCTION rival() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE events SET name = ''Taken'', fence = fence + 1; RETURN NULL; END';
        CREATE TRIGGER rival AFTER UPDATE OF fence ON events
            FOR EACH ROW WHEN (new.name <> 'Taken') EXECUTE FUNCTION rival()";
    execute(&mut db, rival).await;
    assert_eq!(show.buy(0, "di", 1).await.header("x-fence-refusals"), Some("1"));
    assert_eq!(metric(api, r#"fence_refusals_total{strategy="db-lock"}"#).await, 1.0);

    let text = api.call(Method::GET, "/metrics", None).await.unwrap().text();
    assert!(!text.contains(&show.id.to_string()) && !text.contains("\"ana\""));
}

#[tokio::test]
async fn sales_are_logged_only_on_request_and_by_request_id() {
    let cluster = start(plan(0, &[])).await;
    let settings = [("DATABASE_URL", &*cluster.postgres.url), ("BOXOFFICE_NO_JOBS", "1")];
    let quiet = Serve::spawn(&settings);
    let verbose = Serve::spawn(&[settings[0], settings[1], ("RUST_LOG", "boxoffice=debug")]);
    let show = Show::on(vec![quiet.api(None).await, verbose.api(None).await], "batch", 2).await;

    let before = quiet.log();
    let replies =
        [show.buy(0, "ana", 2).await, show.buy(0, "ben", 1).await, show.buy(1, "cy", 1).await];
    assert_eq!(quiet.log(), before);
    let ids = replies.each_ref().map(|reply| reply.header("x-request-id").unwrap());
    assert_ne!(ids[0], ids[1]);
    assert_eq!(verbose.logged("request_id", ids[2]).await["status"], 409);

    // A failure is logged in any case, under the id that the client sent.
    let rule = format!("CHECK (1 / (event_id <> '{}')::int = 1) NOT VALID", show.id);
    let show = show.with(json!({"capacity": 3})).await;
    execute(&mut connect(&cluster).await, &format!("ALTER TABLE orders ADD {rule}")).await;
    let request = show
        .api(0)
        .request(Method::POST, &show.path("/purchases"))
        .header("X-Request-Id", "checkout-7");
    let reply = show.api(0).send(request.body(r#"{"buyer": "di"}"#.into()).unwrap()).await.unwrap();
    assert_eq!(reply.header("x-request-id"), Some("checkout-7"));
    assert_eq!(quiet.logged("request_id", "checkout-7").await["code"], "unavailable");
}
