//! The shape of the API: its errors, its pages, its audit and its description of itself.

use boxoffice::{
    domain::{Event, Verdict},
    http::Page,
};
use hyper::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

#[tokio::test]
async fn every_bad_request_gets_a_problem_that_names_the_cause() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 5).await;
    let others = Show::new(&cluster, "batch", 5).await.buy(0, "ana", 1).await.order().id;
    let huge = json!({"buyer": "x".repeat(20_000)}).to_string();
    let ana = r#"{"buyer": "ana"}"#;
    let cases = [
        ("POST /events", r#"{"name": "x"}"#, 422, "capacity"),
        ("POST /events", r#"{"name": "x", "capacity": 1000000001}"#, 422, "capacity"),
        ("POST /events", r#"{"name": "", "capacity": 1}"#, 422, "name"),
        ("POST /events", r#"{"name": "x", "capacity": 1, "strategy": "luck"}"#, 422, "row-lock"),
        ("PATCH /events/ID", r#"{"capacity": null}"#, 422, "capacity"),
        ("PATCH /events/ID", r#"{"capacity": 1, "capacity": 2}"#, 422, "capacity"),
        ("PATCH /events/ID", r#"{"hold_seconds": 0}"#, 422, "hold_seconds"),
        ("PATCH /events/ID", r#"{"max_per_buyer": 0}"#, 422, "max_per_buyer"),
        ("PATCH /events/ID", r#"{"remaining": 9}"#, 422, "remaining"),
        ("POST /events/ID/purchases", "", 400, "JSON"),
        ("POST /events/ID/purchases", r#"["ana", 1]"#, 400, "JSON"),
        ("POST /events/ID/purchases", r#"{"buyer": "ana""#, 400, "JSON"),
        ("POST /events/ID/purchases", r#"{"buyer": "ana"} {}"#, 400, "JSON"),
        ("POST /events/ID/purchases", &huge, 413, "16384 bytes"),
        ("POST /events/ID/purchases?strategy=luck", ana, 422, "strategy"),
        ("POST /events/ID/purchases?quantity=2", ana, 422, "quantity"),
        ("GET /events?limit=0", "", 422, "limit"),
        ("GET /events?limit=1001", "", 422, "limit"),
        ("GET /events?limit=ten", "", 422, "limit"),
        ("GET /events/ID/orders?after=start", "", 422, "after"),
        ("GET /events/ID/orders?page=2", "", 422, "page"),
        ("GET /events/7", "", 404, "UUID"),
        ("GET /events/%FF", "", 404, "UUID"),
        ("GET /events/OTHER", "", 404, "event"),
        ("PATCH /events/OTHER", "{}", 404, "event"),
        ("GET /events/OTHER/orders", "", 404, "event"),
        ("GET /events/OTHER/audit", "", 404, "event"),
        ("POST /events/OTHER/purchases", ana, 404, "event"),
        ("GET /events/ID/orders/OTHER", "", 404, "order"),
        ("POST /events/ID/orders/OTHER/cancel", "", 404, "order"),
        ("GET /tickets", "", 404, "/docs"),
        ("GET /docs/missing.js", "", 404, "/docs"),
        ("PUT /events/ID", "", 405, "PUT"),
        ("POST /openapi.json", "", 405, "POST"),
    ];
    for (line, body, status, cause) in cases {
        println!("{line}");
        let (method, path) = line.split_once(' ').unwrap();
        let path = path.replace("ID", &show.id.to_string()).replace("OTHER", &others.to_string());
        let request = show.api(0).request(method.parse().unwrap(), &path);
        let reply = show.api(0).send(request.body(body.to_owned().into()).unwrap()).await.unwrap();
        let code = match status {
            404 => "not_found",
            405 => "method_not_allowed",
            _ => "invalid_request",
        };
        assert_eq!((reply.status.as_u16(), &*reply.outcome()), (status, code));
        assert!(reply.detail().contains(cause), "{}", reply.detail());
        assert_eq!(reply.header("allow").is_some(), status == 405);
    }

    for key in [String::new(), "k".repeat(256)] {
        assert!(show.buy_with_key(1, &key).await.detail().starts_with("Idempotency-Key"));
    }
    let form = hyper::Request::post(show.path("/purchases")).header("Content-Type", "text/plain");
    let reply = show.api(2).send(form.body(ana.into()).unwrap()).await.unwrap();
    assert_eq!((reply.status.as_u16(), &*reply.outcome()), (415, "invalid_request"));
    assert_eq!(show.counts().await, (5, 0, 0));
}

#[tokio::test]
async fn json_is_taken_as_other_tools_write_it() {
    let cluster = shared().await;
    let show = Show::new(&cluster, " Row_Lock", 5).await;
    let request = hyper::Request::post(show.path("/purchases"))
        .header("Content-Type", "Application/JSON; charset=utf-8")
        .body("\u{feff}\r\n{\"quantity\": 2.0,\r\n\"buyer\": \"Zo\\u00eb\"}\r\n".into());
    let reply = show.api(0).send(request.unwrap()).await.unwrap();
    assert_eq!((&*reply.order().buyer, reply.order().quantity), ("Zoë", 2));
    assert_eq!(reply.header("x-strategy"), Some("row-lock"));
}

#[tokio::test]
async fn events_have_defaults_and_come_in_pages() {
    let cluster = start(plan(1, &[])).await;
    let api = &cluster.apis().unwrap()[0];
    let mut created = Vec::new();
    for capacity in [0, 1, 2, 1_000_000_000] {
        let event: Event =
            api.post("/events", json!({"name": "x", "capacity": capacity})).await.unwrap();
        let defaults = (&*event.strategy, event.max_per_buyer, event.hold_seconds);
        assert_eq!((event.remaining, defaults), (capacity, ("batch", None, 600)));
        created.push(event);
    }
    let first: Page<Event> = api.get("/events?limit=2").await.unwrap();
    let last: Page<Event> =
        api.get(&format!("/events?limit=2&after={}", first.next.unwrap())).await.unwrap();
    assert_eq!(([first.items, last.items].concat(), last.next), (created, None::<Uuid>));
}

#[tokio::test]
async fn the_audit_finds_corrupted_books() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    let corruptions = [
        ("UPDATE events SET name = 'x' WHERE id", Verdict::Correct, 0, 0),
        ("UPDATE events SET remaining = 6 WHERE id", Verdict::Inconsistent, 0, 1),
        ("UPDATE events SET sold = 2, held = 3 WHERE id", Verdict::Inconsistent, 0, 0),
        ("DELETE FROM orders WHERE status = 'held' AND event_id", Verdict::Inconsistent, 0, -2),
        ("UPDATE orders SET quantity = 6 WHERE event_id", Verdict::Oversold, 2, 7),
    ];
    for (corruption, verdict, oversold, drift) in corruptions {
        let show = Show::new(&cluster, "batch", 10).await;
        assert_eq!(tally(&[show.buy(0, "ana", 3).await, show.hold(0, "ben", 2).await]), "2 placed");
        execute(&mut db, &format!("{corruption} = '{}'", show.id)).await;
        let audit = show.audit().await;
        assert_eq!(
            (audit.verdict, audit.oversold, audit.drift),
            (verdict, oversold, drift),
            "{corruption}"
        );
    }
}

#[tokio::test]
async fn the_docs_page_needs_nothing_from_elsewhere() {
    let cluster = shared().await;
    let api = &cluster.apis().unwrap()[0];
    let get = async |path: &str| api.call(Method::GET, path, None).await.unwrap();
    assert_eq!(get("/docs").await.header("location"), Some("/docs/"));
    let page = get("/docs/").await.text();
    let links = ["src=\"", "href=\""].into_iter().flat_map(|start| page.split(start).skip(1));
    let files: Vec<&str> = links.filter_map(|rest| rest.split('"').next()).collect();
    assert!(files.len() >= 3, "{page}");
    for file in files {
        assert_eq!(
            get(&format!("/docs/{}", file.trim_start_matches("./"))).await.outcome(),
            "ok",
            "{file}"
        );
    }
    let settings = get("/docs/swagger-initializer.js").await.text();
    assert!(settings.contains(r#""validatorUrl": "none""#) && settings.contains("/openapi.json"));

    let description: Value = api.get("/openapi.json").await.unwrap();
    let purchase = &description["paths"]["/events/{id}/purchases"]["post"];
    assert!(["201", "409", "503"].iter().all(|status| purchase["responses"][status].is_object()));
}
