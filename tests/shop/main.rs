//! The shop in `examples/shop`, in front of a real instance.

use std::{fs, path::Path, time::Duration};

use boxoffice::lab::{
    api::Api,
    cluster::{Cluster, Plan, UserCommand},
};
use hyper::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const BACKEND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop/backend.py");

struct Shop {
    /// Has the payment provider's token.
    api: Api,
    command: UserCommand,
}

impl Shop {
    async fn start(service: &Api, event: &str, data: &Path) -> Self {
        let variables = vec![
            ("BOXOFFICE_URL", service.url()),
            ("EVENT_ID", event.into()),
            ("SHOP_DATA", data.display().to_string()),
            ("WEBHOOK_TOKEN", "provider".into()),
        ];
        let words = ["python3", "-B", BACKEND].map(Into::into);
        let command = UserCommand::start(&words, variables).await.unwrap();
        Self { api: Api::new(command.url(), Some("provider")).unwrap(), command }
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let reply = self.api.post(path, body).await;
        reply.unwrap_or_else(|error| panic!("{path}: {error:#}\n{}", self.command.last_output()))
    }

    async fn checkout(&self, buyer: &str, quantity: u32) -> String {
        let basket = json!({"basket": "basket-1", "buyer": buyer, "quantity": quantity});
        self.post("/checkout", basket).await["order"].as_str().unwrap().into()
    }

    async fn pay(&self, order: &str) -> Value {
        self.post("/payment", json!({"order": order})).await["outcome"].take()
    }

    async fn abandon(&self, order: &str) -> Value {
        self.post("/abandon", json!({"order": order})).await["status"].take()
    }
}

async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(30), wait).await.expect(what);
}

#[tokio::test(flavor = "multi_thread")]
async fn checkouts_end_in_one_message_per_sale() {
    let cluster = Cluster::start(Plan::new(env!("CARGO_BIN_EXE_boxoffice"), 1)).await.unwrap();
    let (service, data) = (cluster.apis().unwrap().remove(0), tempfile::tempdir().unwrap());
    let settings = json!({"name": "Gala", "capacity": 5, "hold_seconds": 1});
    let event: Value = service.post("/events", settings).await.unwrap();
    let (id, outbox) = (event["id"].as_str().unwrap(), data.path().join("outbox"));
    let event = format!("/events/{id}");
    let status = async |order: &str| {
        service.get::<Value>(&format!("{event}/orders/{order}")).await.unwrap()["status"].take()
    };
    let message = |order: &str| outbox.join(format!("{order}.txt"));
    let shop = Shop::start(&service, id, data.path()).await;

    // Two holds expire. The first payment still finds its tickets, and the second does not.
    let (late, too_late) = (shop.checkout("late", 2).await, shop.checkout("too-late", 3).await);
    assert_eq!(shop.checkout("late", 2).await, late, "a double click holds once");
    for order in [&late, &too_late] {
        eventually("the hold expires", async || status(order).await == "expired").await;
    }
    service.call(Method::PATCH, &event, Some(&json!({"hold_seconds": 600}))).await.unwrap();
    let stranger = Api::new(shop.command.url(), None).unwrap();
    let forged = stranger.call(Method::POST, "/payment", Some(&json!({"order": late}))).await;
    assert_eq!(forged.unwrap().status, StatusCode::UNAUTHORIZED);
    assert_eq!(shop.pay(&late).await, "sold");
    let browsing = shop.checkout("browsing", 1).await;
    assert_eq!(shop.pay(&too_late).await, "refund");

    // An abandoned basket goes back on sale, but a paid one stands, and so does a refund.
    assert_eq!(shop.abandon(&browsing).await, "cancelled");
    assert_eq!(shop.abandon(&late).await, "confirmed");
    assert_eq!(shop.pay(&too_late).await, "refund");
    assert_eq!([status(&late).await, status(&too_late).await], ["confirmed", "expired"]);

    // A later message shows that the cursor is past the first.
    eventually("the first message", async || message(&late).exists()).await;
    assert_eq!(fs::read_to_string(message(&late)).unwrap(), "late: your 2 ticket(s) are booked.\n");
    let prompt = shop.checkout("prompt", 1).await;
    assert_eq!([shop.pay(&prompt).await, shop.pay(&prompt).await], ["sold", "sold"]);
    eventually("the second message", async || message(&prompt).exists()).await;

    // After a crash it sends what it missed, and does not start over.
    drop(shop);
    fs::remove_file(message(&late)).unwrap();
    let at_the_door: Value =
        service.post(&format!("{event}/purchases"), json!({"buyer": "door"})).await.unwrap();
    let missed = message(at_the_door["id"].as_str().unwrap());
    let _shop = Shop::start(&service, id, data.path()).await;
    eventually("the missed message", async || missed.exists()).await;
    let mut sent: Vec<_> =
        fs::read_dir(&outbox).unwrap().map(|file| file.unwrap().path()).collect();
    let mut expected = [message(&prompt), missed];
    sent.sort();
    expected.sort();
    assert_eq!(sent, expected);
}
