//! The client: it sends a request until the answer is clear, and writes down what it was told.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use hyper::{Method, StatusCode};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    goods::Goods,
    history::{Exchange, FollowUp, History, Refused, Request, Route, Told},
    visit::Visit,
};
use crate::lab::api::{Api, Reply};

pub struct Client {
    pub goods: Goods,
    pub patience: Duration,
    pub event_paths: Vec<String>,
    /// What the history's times count from.
    pub epoch: Instant,
    pub history: Mutex<History>,
    /// When the latest request that placed an order was sent.
    pub latest_sale: Arc<Mutex<Option<Instant>>>,
}

impl Client {
    pub async fn ask(
        &self,
        api: &Api,
        visit: &Visit,
        request: Request,
    ) -> anyhow::Result<Exchange> {
        let (method, path, body) = self.spell(visit, &request);
        let now = self.epoch.elapsed();
        let mut exchange = Exchange {
            event: visit.event,
            buyer: visit.buyer.clone(),
            request,
            first_sent: now,
            sent: now,
            answered: now,
            was_in_doubt: false,
            told: Told::Nothing,
        };
        let key = exchange.key().map(|key| format!("{}-{key}", visit.buyer));
        while exchange.sent < exchange.first_sent + self.patience {
            let mut request = api.request(method.clone(), &path);
            if let Some(key) = &key {
                request = request.header("idempotency-key", key);
            }
            let reply = api.send(request.body(body.clone())?).await.ok();
            exchange.answered = self.epoch.elapsed();
            reply.iter().for_each(|reply| self.note(reply));
            if let Some(reply) = reply.as_ref().filter(|reply| !reply.status.is_server_error()) {
                exchange.told = told(reply)?;
                break;
            }
            exchange.was_in_doubt |= self.note_failure(reply);
            sleep(Duration::from_millis(rand::random_range(20..200))).await;
            exchange.sent = self.epoch.elapsed();
        }
        if exchange.placed() {
            let mut latest = self.latest_sale.lock();
            *latest = (*latest).max(Some(self.epoch + exchange.sent));
        }
        Ok(exchange)
    }

    fn spell(&self, visit: &Visit, request: &Request) -> (Method, String, Bytes) {
        let event = &self.event_paths[visit.event];
        let (order, follow_up) = match request {
            Request::FollowUp(order, follow_up) => (order, follow_up),
            Request::Place { route, tickets, .. } => {
                let route = match route {
                    Route::Purchases => "/purchases",
                    Route::Holds => "/holds",
                    Route::Waitlist => "/waitlist",
                };
                let body =
                    format!(r#"{{"buyer":"{}",{}}}"#, visit.buyer, self.goods.field(tickets));
                return (Method::POST, [event, route].concat(), body.into());
            }
        };
        let (action, body) = match follow_up {
            FollowUp::Confirm { revive: false } => ("/confirm", String::new()),
            FollowUp::Confirm { revive: true } => ("/confirm", r#"{"revive":true}"#.into()),
            FollowUp::Cancel { only_if_held: false } => ("/cancel", String::new()),
            FollowUp::Cancel { only_if_held: true } => ("/cancel", r#"{"only_if":"held"}"#.into()),
            FollowUp::Keep(tickets) => ("", format!("{{{}}}", self.goods.field(tickets))),
            FollowUp::Extend(end) => ("", json!({"expires_at": end}).to_string()),
        };
        let method = if action.is_empty() { Method::PATCH } else { Method::POST };
        (method, format!("{event}/orders/{order}{action}"), body.into())
    }

    fn note(&self, reply: &Reply) {
        let count = |name| reply.header(name).and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut history = self.history.lock();
        history.retries += count("x-retries");
        history.fence_refusals += count("x-fence-refusals");
        if let Some(new) = reply.header("x-instance").filter(|it| !history.instances.contains(*it))
        {
            history.instances.insert(new.into());
        }
    }

    /// Whether the request may have taken effect.
    fn note_failure(&self, reply: Option<Reply>) -> bool {
        let problem = reply.as_ref().and_then(Reply::problem);
        let in_doubt = problem.as_ref().is_none_or(|problem| problem.code == "outcome_unknown");
        let mut history = self.history.lock();
        history.failed_requests += 1;
        history.unknown_outcomes += u64::from(in_doubt);
        history.last_failure = Some(match (problem, reply) {
            (Some(problem), _) => problem.to_string(),
            (None, Some(reply)) => reply.status.to_string(),
            (None, None) => "no answer".into(),
        });
        in_doubt
    }
}

/// A refusal that speaks of the stock or the order is for the checker to judge. Any other is a
/// fault in the test's set-up.
fn told(reply: &Reply) -> anyhow::Result<Told> {
    if reply.status.is_client_error()
        && let Ok(refused) = serde_json::from_slice::<Refused>(&reply.body)
        && (reply.status == StatusCode::CONFLICT
            || matches!(&*refused.code, "not_found" | "idempotency_mismatch"))
    {
        return Ok(Told::Refused(refused.into()));
    }
    let order = reply.json().context("a buyer got an answer that the test does not expect")?;
    Ok(Told::Order { order, replayed: reply.headers.contains_key("idempotent-replayed") })
}
