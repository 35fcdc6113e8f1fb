//! More of an event's client: baskets, seats, the waiting list and the feed.

use std::collections::BTreeMap;

use boxoffice::{
    domain::{ChangeKind, Event, Order},
    http::{Changes, SeatRows},
    lab::{api::Reply, cluster::Cluster},
    store::feed::Entry,
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    database::HeldRow,
    show::{Answered, Show},
};

/// An item for any tickets of a type.
pub fn any(ticket_type: &str, quantity: i64) -> Value {
    json!({"type": ticket_type, "quantity": quantity})
}

pub fn named_seats(ticket_type: &str, seats: &str) -> Value {
    json!({"type": ticket_type, "seats": seats.split(' ').collect::<Vec<_>>()})
}

pub fn seats_of(order: &Order) -> String {
    order.seats().map(|seat| &**seat).collect::<Vec<_>>().join(" ")
}

impl Show {
    pub async fn with_types(cluster: &Cluster, capacity: i64, types: Value) -> Self {
        let apis = cluster.apis().unwrap();
        let new = json!({"name": "Concert", "capacity": capacity, "types": types});
        Self { id: apis[0].post::<Event>("/events", new).await.unwrap().id, apis }
    }

    /// One row, `A`, of the type `stalls`.
    pub async fn with_row(cluster: &Cluster, seats: i64) -> Self {
        let types = json!([{"name": "stalls", "rows": [{"name": "A", "seats": seats}]}]);
        Self::with_types(cluster, seats, types).await
    }

    /// `line` is a method and what follows the event's path. A null body is left out.
    pub async fn send(&self, on: usize, line: &str, body: Value, key: Option<&str>) -> Reply {
        let (method, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut request = self.api(on).request(method.parse().unwrap(), &self.path(rest));
        if let Some(key) = key {
            request = request.header("Idempotency-Key", key);
        }
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.api(on).send(request.body(body.into()).unwrap()).await.unwrap()
    }

    pub async fn get(&self, on: usize, rest: &str) -> Reply {
        self.api(on).call(Method::GET, &self.path(rest), None).await.unwrap()
    }

    pub async fn get_with(&self, on: usize, rest: &str, (name, value): (&str, &str)) -> Reply {
        let request = self.api(on).request(Method::GET, &self.path(rest)).header(name, value);
        self.api(on).send(request.body("".into()).unwrap()).await.unwrap()
    }

    pub async fn basket(&self, on: usize, route: &str, items: Vec<Value>) -> Reply {
        self.send(on, &format!("POST /{route}"), json!({"buyer": "ana", "items": items}), None)
            .await
    }

    pub async fn wait_for(&self, on: usize, buyer: &str, quantity: i64) -> Reply {
        self.order(on, "waitlist", buyer, quantity, None).await
    }

    pub async fn settle_with(&self, on: usize, order: Uuid, action: &str, body: Value) -> Reply {
        self.send(on, &format!("POST /orders/{order}/{action}"), body, None).await
    }

    pub async fn amend(&self, on: usize, order: Uuid, body: Value) -> Reply {
        self.send(on, &format!("PATCH /orders/{order}"), body, None).await
    }

    pub async fn stored(&self, order: Uuid) -> Order {
        self.get(0, &format!("/orders/{order}")).await.order()
    }

    /// As in `ss- h--`. Every instance must give the same.
    pub async fn seat_map(&self) -> String {
        let mut maps = Vec::new();
        for on in 0..self.apis.len() {
            let rows = self.get(on, "/seats").await.json::<SeatRows>().unwrap().rows;
            maps.push(rows.into_iter().map(|row| row.seats).collect::<Vec<_>>().join(" "));
        }
        assert!(maps.iter().all(|map| *map == maps[0]), "{maps:?}");
        maps.remove(0)
    }

    /// Has each instance read the books, so that it decides its next request on them.
    pub async fn warm_up(&self) {
        for on in 0..self.apis.len() {
            assert_eq!(self.settle(on, Uuid::max(), "cancel").await.outcome(), "not_found");
        }
    }

    /// Holds the row until two instances have decided on the same books, and want to write.
    pub async fn race<T>(&self, cluster: &Cluster, requests: impl Future<Output = T>) -> T {
        self.warm_up().await;
        HeldRow::lock(cluster, self).await.release_into(2, requests).await
    }

    /// Each basket goes to the next instance.
    pub async fn race_baskets(&self, cluster: &Cluster, baskets: Vec<Vec<Value>>) -> Vec<Reply> {
        let baskets = baskets.into_iter().enumerate();
        self.race(cluster, join_all(baskets.map(|(on, it)| self.basket(on, "purchases", it)))).await
    }

    /// The whole feed, read in small pages. Replaying it must give exactly the stored orders.
    pub async fn feed_that_replays(&self) -> Vec<Entry> {
        let (mut feed, mut after) = (Vec::new(), String::new());
        for on in 0.. {
            let page = self.get(on, &format!("/changes?limit=7&after={after}")).await;
            let Changes { items, next } = page.json().unwrap();
            if items.is_empty() {
                break;
            }
            feed.extend(items);
            after = next;
        }
        self.assert_replays(&feed).await;
        feed
    }

    pub async fn assert_replays(&self, feed: &[Entry]) {
        // A position moves with other orders, which is no change to this one.
        let lasting = |order: &Order| Order { position: None, ..order.clone() };
        let mut replayed = BTreeMap::new();
        for Entry { kind, order, .. } in feed {
            let before = replayed.insert(order.id, lasting(order));
            assert_eq!(before.is_none(), *kind == ChangeKind::Placed, "{kind:?} {order:?}");
            assert_ne!(before, Some(lasting(order)), "a change came twice");
        }
        let stored = self.api(0).orders(self.id).await.unwrap();
        assert_eq!(
            replayed.into_values().collect::<Vec<_>>(),
            Vec::from_iter(stored.iter().map(lasting))
        );
    }
}
