//! A client for one event, and a short form for its answers.

use std::collections::BTreeMap;

use boxoffice::{
    domain::{Audit, Event, Order, Verdict},
    lab::{
        api::{Api, Reply},
        cluster::Cluster,
    },
};
use hyper::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{ON_CITUS, eventually};

pub trait Answered {
    /// `placed`, `replayed`, `ok`, or the error's code. It also checks the form of every error.
    fn outcome(&self) -> String;
    fn order(&self) -> Order;
    fn detail(&self) -> String;
    fn text(&self) -> String;
}

impl Answered for Reply {
    fn outcome(&self) -> String {
        match (self.status.as_u16(), self.header("idempotent-replayed")) {
            (200, None) => "ok".into(),
            (201, None) => "placed".into(),
            (201, Some("true")) => "replayed".into(),
            (status, _) => {
                assert_eq!(
                    self.header("content-type"),
                    Some("application/problem+json"),
                    "{self:?}"
                );
                let problem = self.problem().unwrap();
                let forbids_retry = problem.detail.contains("had no Idempotency-Key");
                let invites_retry = self.header("retry-after").is_some();
                assert_eq!(invites_retry, status == 503 && !forbids_retry, "{self:?}");
                assert!(problem.status == status && !problem.detail.is_empty(), "{self:?}");
                problem.code.into()
            }
        }
    }

    fn order(&self) -> Order {
        self.json().unwrap()
    }

    fn detail(&self) -> String {
        self.problem().unwrap_or_else(|| panic!("not an error: {self:?}")).detail
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

/// Counts the outcomes, as in `1 placed, 19 replayed`.
pub fn tally(replies: &[Reply]) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for reply in replies {
        *counts.entry(reply.outcome()).or_default() += 1;
    }
    counts
        .iter()
        .map(|(outcome, count)| format!("{count} {outcome}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// One event. `on` picks the instance that a request goes to, and wraps around.
#[derive(Clone)]
pub struct Show {
    pub id: Uuid,
    pub apis: Vec<Api>,
}

impl Show {
    pub async fn new(cluster: &Cluster, strategy: &str, capacity: i64) -> Self {
        Self::on(cluster.apis().unwrap(), strategy, capacity).await
    }

    /// Citus has only `batch`. The tests that are about another strategy are left out there.
    pub async fn on(apis: Vec<Api>, strategy: &str, capacity: i64) -> Self {
        let strategy = if ON_CITUS { "batch" } else { strategy };
        println!("an event under {strategy}"); // shown if the test fails
        let new = json!({"name": "Concert", "capacity": capacity, "strategy": strategy});
        Self { id: apis[0].post::<Event>("/events", new).await.unwrap().id, apis }
    }

    pub async fn with(self, settings: Value) -> Self {
        let reply = self.change(0, settings).await;
        assert_eq!(reply.outcome(), "ok", "{reply:?}");
        self
    }

    pub fn api(&self, on: usize) -> &Api {
        &self.apis[on % self.apis.len()]
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/events/{}{rest}", self.id)
    }

    pub async fn order(
        &self,
        on: usize,
        route: &str,
        buyer: &str,
        quantity: i64,
        key: Option<&str>,
    ) -> Reply {
        let mut request = self.api(on).request(Method::POST, &self.path(&format!("/{route}")));
        if let Some(key) = key {
            request = request.header("Idempotency-Key", key.as_bytes());
        }
        let body = json!({"buyer": buyer, "quantity": quantity}).to_string();
        self.api(on).send(request.body(body.into()).unwrap()).await.unwrap()
    }

    pub async fn buy(&self, on: usize, buyer: &str, quantity: i64) -> Reply {
        self.order(on, "purchases", buyer, quantity, None).await
    }

    /// One ticket, always for the same buyer.
    pub async fn buy_with_key(&self, on: usize, key: &str) -> Reply {
        self.order(on, "purchases", "ana", 1, Some(key)).await
    }

    /// Sends the purchase again for as long as it gets a 503, as a client should.
    pub async fn buy_patiently(&self, on: usize, key: &str) -> Reply {
        let mut last = None;
        let is_answered = async || last.insert(self.buy_with_key(on, key).await).status != 503;
        eventually("the purchase is answered", is_answered).await;
        last.unwrap()
    }

    pub async fn hold(&self, on: usize, buyer: &str, quantity: i64) -> Reply {
        self.order(on, "holds", buyer, quantity, None).await
    }

    /// `action` is `confirm` or `cancel`.
    pub async fn settle(&self, on: usize, order: Uuid, action: &str) -> Reply {
        let path = self.path(&format!("/orders/{order}/{action}"));
        self.api(on).call(Method::POST, &path, None).await.unwrap()
    }

    pub async fn change(&self, on: usize, change: Value) -> Reply {
        self.api(on).call(Method::PATCH, &self.path(""), Some(&change)).await.unwrap()
    }

    pub async fn audit(&self) -> Audit {
        self.api(0).get(&self.path("/audit")).await.unwrap()
    }

    /// Remaining, held and sold, from books that must be sound.
    pub async fn counts(&self) -> (i64, i64, i64) {
        let audit = self.audit().await;
        assert_eq!(audit.verdict, Verdict::Correct, "{audit:?}");
        (audit.remaining, audit.held, audit.sold)
    }

    pub async fn until_counts(&self, counts: (i64, i64, i64)) {
        eventually(&format!("the counts are {counts:?}"), async || self.counts().await == counts)
            .await;
    }
}
