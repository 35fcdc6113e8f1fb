//! Every operation that `/openapi.json` lists, so that a new route is tested without being added here.

use boxoffice::lab::cluster::{Cluster, Plan};
use hyper::Method;
use serde_json::{Value, json};

use crate::support::*;

struct Operation {
    method: Method,
    /// With real ids.
    path: String,
    /// What `/docs` fills the body with.
    example: Option<Value>,
    description: Value,
}

/// They are about an event with settings of its own, and a paid order of four.
async fn operations(cluster: &Cluster) -> (Show, Vec<Operation>) {
    let settings = json!({"hold_seconds": 77, "max_per_buyer": 9});
    let show = Show::new(cluster, "atomic", 50).await.with(settings).await;
    let order = show.buy(0, "ana", 4).await.order().id;
    let api: Value = show.api(0).get("/openapi.json").await.unwrap();
    let mut operations = Vec::new();
    for (path, methods) in api["paths"].as_object().unwrap() {
        let path =
            path.replace("{id}", &show.id.to_string()).replace("{order}", &order.to_string());
        for (method, description) in methods.as_object().unwrap() {
            let example =
                description.pointer("/requestBody/content/application~1json/schema").map(|body| {
                    let name = body.pointer("/oneOf/0").unwrap_or(body)["$ref"].as_str().unwrap();
                    let schema = api.pointer(&name[1..]).unwrap();
                    schema.get("example").unwrap_or_else(|| panic!("{name} has no example")).clone()
                });
            let (method, description) =
                (method.to_uppercase().parse().unwrap(), description.clone());
            let path = path.replace("{name}", "expire-holds");
            operations.push(Operation { method, path, example, description });
        }
    }
    assert!(operations.len() >= 22);
    (show, operations)
}

#[tokio::test]
async fn no_operation_ignores_a_parameter_or_a_body() {
    let cluster = shared().await;
    let (show, operations) = operations(&cluster).await;
    let before = show.get(0, "").await.text();
    for Operation { method, path, example, .. } in operations {
        let mut body = example.clone().unwrap_or(json!({}));
        body["surplus"] = 1.into();
        for (path, body) in [(format!("{path}?surplus=1"), example), (path, Some(body))] {
            let reply = show.api(0).call(method.clone(), &path, body.as_ref()).await.unwrap();
            assert!(
                reply.status == 422 && reply.detail().contains("surplus"),
                "{method} {path}: {reply:?}"
            );
        }
    }
    let order = show.api(0).orders(show.id).await.unwrap()[0].id;
    assert_eq!(show.settle_with(0, order, "cancel", json!({"quantity": 1})).await.status, 422);
    assert_eq!(show.get(0, "").await.text(), before);
}

#[tokio::test]
async fn with_tokens_set_nothing_about_a_sale_is_open() {
    let cluster = start(Plan { tokens: tokens("the-admin", "the-seller"), ..plan(1, &[]) }).await;
    let stranger = boxoffice::lab::api::Api::new(&cluster.instances[0].url, None).unwrap();
    for Operation { method, path, example, description } in operations(&cluster).await.1 {
        let status = stranger.call(method, &path, example.as_ref()).await.unwrap().status;
        let is_open = ["/healthz", "/readyz", "/strategies"].contains(&&*path);
        assert_eq!(
            (status.as_u16(), description["security"].is_null()),
            (if is_open { 200 } else { 401 }, is_open),
            "{path}"
        );
    }
}

#[tokio::test]
async fn the_prefilled_bodies_work_and_spoil_nothing() {
    let cluster = start(plan(1, &[])).await;
    let (show, operations) = operations(&cluster).await;
    let (api, order) = (show.api(0), show.api(0).orders(show.id).await.unwrap().remove(0));
    let job = "/jobs/expire-holds";
    assert_eq!(
        api.call(Method::PATCH, job, Some(&json!({"paused": true}))).await.unwrap().status,
        200
    );
    for Operation { method, path, example, .. } in operations {
        let Some(body) = example else { continue };
        let reply = api.call(method, &path, Some(&body)).await.unwrap();
        let expected = ["ok", "placed", "order_confirmed", "strategy_unavailable"];
        assert!(expected.contains(&&*reply.outcome()), "{path}: {reply:?}");
        assert!(path != job || reply.json::<Value>().unwrap()["paused"] == true);
    }
    let event = api.event(show.id).await.unwrap();
    let settings =
        (&*event.name, event.capacity, &*event.strategy, event.hold_seconds, event.max_per_buyer);
    assert_eq!(settings, ("Concert", 50, "atomic", 77, Some(9)));
    assert_eq!(show.stored(order.id).await, order);
}

#[tokio::test]
async fn each_error_example_has_its_own_status_and_code() {
    let cluster = shared().await;
    for Operation { path, description, .. } in operations(&cluster).await.1 {
        let responses = description["responses"].as_object().unwrap();
        for (status, response) in responses.iter().filter(|(status, _)| status.as_str() >= "400") {
            let example = &response["content"]["application/problem+json"]["example"];
            assert_eq!(example["status"].to_string(), *status, "{path}");
            let code = example["code"].as_str().unwrap();
            assert!(response["description"].as_str().unwrap().contains(code), "{path} {status}");
            assert!(code != "sold_out" || status == "409");
        }
    }
}
