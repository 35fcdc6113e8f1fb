//! `boxoffice load` against a front that lies about a real instance, in one way at a time.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
};
use boxoffice::lab::{
    api::{Api, Reply},
    cluster::{Cluster, Plan},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::{BINARY, boxoffice, printed};

struct Call {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: String,
    /// How many calls have ended like this one, itself included.
    number: usize,
}

impl Call {
    fn is(&self, route: &str) -> bool {
        self.path.split('?').next().unwrap().ends_with(route)
    }
}

/// The first may change a call, or answer it. The second may change the instance's answer.
struct Lie(fn(&mut Call) -> Option<Reply>, fn(&Call, &mut Reply));

fn before(lie: fn(&mut Call) -> Option<Reply>) -> Lie {
    Lie(lie, |_, _| ())
}

fn after(lie: fn(&Call, &mut Reply)) -> Lie {
    Lie(|_| None, lie)
}

fn refusal(code: &str, mut problem: Value) -> Reply {
    (problem["title"], problem["status"]) = ("Conflict".into(), 409.into());
    (problem["code"], problem["detail"]) = (code.into(), "no".into());
    Reply {
        status: StatusCode::CONFLICT,
        headers: HeaderMap::new(),
        body: problem.to_string().into(),
    }
}

fn edit(reply: &mut Reply, change: impl FnOnce(&mut Value)) {
    let mut body = serde_json::from_slice(&reply.body).unwrap();
    change(&mut body);
    reply.body = body.to_string().into();
}

async fn load_through(instance: &Api, profile: &str, Lie(before, after): Lie, exit: i32) -> Value {
    let (instance, seen) = (instance.clone(), Arc::new(Mutex::new(Vec::new())));
    let front = move |method, uri: Uri, headers, body: Bytes| async move {
        let route = uri.path().rsplit('/').next().map(String::from);
        seen.lock().push(route.clone());
        let number = seen.lock().iter().filter(|earlier| **earlier == route).count();
        let (path, body) = (uri.to_string(), String::from_utf8(body.into()).unwrap());
        let mut call = Call { method, path, headers, body, number };
        let mut reply = match before(&mut call) {
            Some(reply) => reply,
            None => {
                let mut request = instance.request(call.method.clone(), &call.path);
                if let Some(key) = call.headers.get("idempotency-key") {
                    request = request.header("idempotency-key", key);
                }
                instance.send(request.body(call.body.clone().into()).unwrap()).await.unwrap()
            }
        };
        after(&call, &mut reply);
        reply.headers.remove("content-length");
        (reply.status, reply.headers, reply.body)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = listener.local_addr().unwrap();
    let serving = axum::serve(listener, Router::new().fallback(front)).into_future();
    let _serving = AbortOnDropHandle::new(tokio::spawn(serving));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, profile.replace(", ", "\n")).unwrap();
    let mut load = boxoffice(&format!("load --json --strategy batch --url {url} --profile"));
    printed(&load.arg(file.path()).output().await.unwrap(), exit)[0].take()
}

/// Each profile passes through an honest front, and gives its verdict and finding through the lie.
async fn catches(cases: impl IntoIterator<Item = (&str, Lie, &str, &str)>) {
    let cluster = Cluster::start(Plan::new(BINARY, 1)).await.unwrap();
    let instance = &cluster.apis().unwrap()[0];
    for (profile, lie, verdict, finding) in cases {
        let honest = load_through(instance, profile, before(|_| None), 0).await;
        assert_eq!(honest["verdict"], "correct", "{profile}: {honest}");
        let row = load_through(instance, profile, lie, 1).await;
        assert!(row["verdict"] == verdict && row[finding].as_i64() > Some(0), "{profile}: {row}");
    }
}

#[tokio::test]
async fn a_refusal_must_have_been_true_while_it_was_awaited() {
    let first_hundred = before(|call| {
        (call.is("/purchases") && call.number <= 100).then(|| refusal("sold_out", json!({})))
    });
    let tenth = |call: &mut Call| {
        (call.is("/purchases") && call.number == 10).then(|| refusal("sold_out", json!({})))
    };
    let limit = before(|call| {
        (call.is("/purchases") && call.number == 1).then(|| refusal("buyer_limit", json!({})))
    });
    catches([
        ("buyers = 400", first_hundred, "undersold", "undersold"),
        // The one ticket is sold and comes back all the time.
        (
            "tickets = 1, buyers = 20, connections = 1, cancel = 1.0",
            before(tenth),
            "undersold",
            "undersold",
        ),
        ("buyers = 20, connections = 1, max_per_buyer = 1", limit, "inconsistent", "wrong_answers"),
    ])
    .await;
}

#[tokio::test]
async fn what_becomes_of_an_order_must_be_what_its_buyer_was_told() {
    let stores_but_refuses = after(|call, reply| {
        if call.is("/confirm") {
            *reply = refusal("hold_expired", json!({}));
        }
    });
    let calls_it_cancelled =
        before(|call| call.is("/confirm").then(|| refusal("order_cancelled", json!({}))));
    let only_looks = Lie(
        |call| {
            if let Some(order) = call.path.strip_suffix("/cancel") {
                (call.method, call.path) = (Method::GET, order.into());
                call.number = 0;
            }
            None
        },
        |call, reply| {
            if call.number == 0 {
                edit(reply, |order| order["status"] = "cancelled".into());
            }
        },
    );
    let holds = "buyers = 20, hold = 1.0";
    catches([
        (holds, stores_but_refuses, "inconsistent", "wrong_answers"),
        (holds, calls_it_cancelled, "inconsistent", "wrong_answers"),
        ("buyers = 20, cancel = 1.0", only_looks, "lost", "lost"),
    ])
    .await;
}

#[tokio::test]
async fn limits_and_keys_are_put_to_the_test() {
    let lifts_the_limit = before(|call| {
        call.body = call.body.replace(r#""max_per_buyer":2"#, r#""max_per_buyer":null"#);
        None
    });
    let drops_the_key = before(|call| call.headers.remove("idempotency-key").and(None));
    let hides_replays = after(|_, reply| drop(reply.headers.remove("idempotent-replayed")));
    let double_clicks = "buyers = 20, double_click = 1.0";
    catches([
        (
            "tickets = 1000, buyers = 100, max_per_buyer = 2",
            lifts_the_limit,
            "inconsistent",
            "over_limit",
        ),
        (double_clicks, drops_the_key, "inconsistent", "doubled"),
        (double_clicks, hides_replays, "inconsistent", "wrong_answers"),
    ])
    .await;
}

#[tokio::test]
async fn seats_and_types_are_held_to_the_same() {
    let seats_two_as_one = after(|_, reply| {
        reply.body = String::from_utf8_lossy(&reply.body).replace(r#""R1-2""#, r#""R1-1""#).into();
    });
    let calls_them_taken = before(|call| {
        let asked: Value = serde_json::from_str(&call.body).ok()?;
        (call.is("/purchases") && call.number == 1)
            .then(|| refusal("seat_taken", json!({"seats": asked["items"][0]["seats"]})))
    });
    let calls_them_apart = before(|call| {
        (call.is("/purchases") && call.number == 3).then(|| refusal("not_together", json!({})))
    });
    let hides_the_vips = before(|call| {
        (call.is("/purchases") && call.body.contains("vip"))
            .then(|| refusal("sold_out", json!({"type": "vip"})))
    });
    let hall = "goods = 'seats', tickets = 32, buyers = 60, connections = 1, apart = 0.0";
    let (best, named) = (format!("{hall}, pick_seats = 0.0"), format!("{hall}, pick_seats = 1.0"));
    catches([
        (&*best, seats_two_as_one, "oversold", "seats_sold_twice"),
        (&named, calls_them_taken, "undersold", "undersold"),
        (&format!("{best}, max_quantity = 3"), calls_them_apart, "undersold", "undersold"),
        (
            "goods = 'baskets', buyers = 200, connections = 4, max_quantity = 3",
            hides_the_vips,
            "undersold",
            "undersold",
        ),
    ])
    .await;
}

#[tokio::test]
async fn the_feed_and_only_if_are_checked() {
    let drops_a_change = after(|call, reply| {
        if call.is("/changes") {
            edit(reply, |page| drop(page["items"].as_array_mut().unwrap().pop()));
        }
    });
    let cancels_anyway = before(|call| {
        call.body = call.body.replace(r#"{"only_if":"held"}"#, "");
        None
    });
    catches([
        ("buyers = 20", drops_a_change, "inconsistent", "feed_errors"),
        (
            "buyers = 20, cancel = 1.0, only_if = 1.0",
            cancels_anyway,
            "inconsistent",
            "stored_but_refused",
        ),
    ])
    .await;
}
