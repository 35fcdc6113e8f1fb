//! The Shop view, with a teacher at a desk and a student on a phone.

use boxoffice::lab::{
    api::{Api, Reply},
    cluster::Cluster,
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{STUDENTS, TOKEN, Up, plan, until},
};

/// In the order in which they must be dropped.
async fn two_visitors() -> (Browser, Browser, Up, Cluster) {
    let cluster = Cluster::start(plan(2, None)).await.unwrap();
    let up = Up::attach_with(&cluster, STUDENTS);
    let links = [format!("{}/#shop", up.url), format!("{}#shop", up.student_link())];
    let (teacher, student) = tokio::join!(Browser::open(&links[0]), Browser::phone(&links[1]));
    for visitor in [&teacher, &student] {
        visitor.sees("#hall-count", "96 free").await;
    }
    (teacher, student, up, cluster)
}

async fn path_of_hall(up: &Up) -> String {
    let status: Value = up.api().get("/web/api/status").await.unwrap();
    format!("/events/{}", status["hall"].as_str().unwrap())
}

/// The seats on the screen, written as `GET /seats` writes them.
async fn map_on_screen(browser: &Browser) -> Value {
    let script = "return [...document.querySelectorAll('#hall .seat')]
        .map((seat) => ({free: '-', held: 'h', sold: 's'})[seat.dataset.state]).join('')";
    browser.run(script, ()).await
}

#[tokio::test]
async fn two_visitors_go_for_one_seat_and_both_see_who_won() {
    let (teacher, student, up, _cluster) = &two_visitors().await;
    teacher.click("[data-seat=A-7]").await;
    student.tap("[data-seat=A-7]").await;
    student.tap("#hold:not([aria-disabled=true])").await;
    student.sees("#shop-news", "You hold A-7").await;
    student.sees("#orders time", "held for").await;
    let winner = student.text("#visitor").await;
    assert_eq!(teacher.text("#feed li").await, format!("{winner} holds A-7"));

    teacher.click("#hold").await;
    assert_eq!(teacher.text("#shop-news.refused").await, "Too late: somebody had taken A-7 first.");
    assert_eq!(teacher.texts("#orders li").await, [""; 0]);

    student.tap("#orders .confirm").await;
    teacher.text("[data-seat=A-7][data-state=sold]:not(.mine)").await;
    student.client.refresh().await.unwrap();
    student.text("[data-seat=A-7][data-state=sold].mine").await;
    assert!(!student.scrolls_sideways().await);
    assert_eq!(student.texts("#crowd, #new-hall").await, [""; 0]);
    let orders: Value = up.api().get(&format!("{}/orders", path_of_hall(up).await)).await.unwrap();
    assert_eq!(orders["items"].as_array().unwrap().len(), 1);

    student.tap("#orders .cancel").await;
    teacher.sees("#feed li", &format!("{winner} gave back A-7")).await;
    teacher.sees("#hall-count", "96 free").await;
}

#[tokio::test]
async fn a_visitor_waits_for_a_seat_is_offered_it_and_lets_the_offer_run_out() {
    let (teacher, student, up, _cluster) = &two_visitors().await;
    let (api, hall) = (up.api(), path_of_hall(up).await);
    teacher.click("#best").await;
    teacher.sees("#orders .held", "A-").await;
    teacher.click("#orders .confirm").await;
    teacher.text("#orders .confirmed").await;
    for buyer in 0..70 {
        let order =
            json!({"buyer": format!("<b>{buyer}"), "items": [{"type": "Stalls", "quantity": 1}]});
        api.post::<Value>(&format!("{hall}/purchases"), order).await.unwrap();
    }
    student.sees("#hall-count", "24 free, 0 held, 72 sold").await;

    student.tap("#best").await;
    student.sees("#shop-news.refused", "join the waiting list").await;
    student.tap("#wait").await;
    student.sees("#orders .waiting", "number 1 in line").await;
    teacher.sees("#feed li", "waits for 2 seats in the Stalls").await;

    let seats = teacher.text("#orders b").await;
    teacher.click("#orders .cancel").await;
    student.sees("#shop-news", &format!("Your turn has come. You hold {seats}.")).await;
    teacher.sees("#hall-count", "24 free, 2 held, 70 sold").await;

    let held: Value = api.get(&format!("{hall}/orders?status=held")).await.unwrap();
    let offer = format!("{hall}/orders/{}", held["items"][0]["id"].as_str().unwrap());
    let soon = json!({"expires_at": chrono::Utc::now() + chrono::TimeDelta::seconds(3)});
    api.call(Method::PATCH, &offer, Some(&soon)).await.unwrap().json::<Value>().unwrap();
    student.sees("#shop-news", &format!("Your hold on {seats} ran out.")).await;
    teacher.sees("#hall-count", "26 free, 0 held, 70 sold").await;
}

#[tokio::test]
async fn after_a_crowd_every_map_is_the_stored_one_and_a_new_hall_is_empty() {
    let (teacher, student, up, _cluster) = &two_visitors().await;
    teacher.click("#crowd").await;
    teacher.sees("#crowd-state", "Of 50 buyers").await;
    teacher.text("#crowd[aria-disabled=false]").await;
    let tally = teacher.text("#crowd-state").await;
    assert!(tally.contains("bought") && !tally.contains("no clear answer"), "{tally}");

    let seats = format!("{}/seats", path_of_hall(up).await);
    let stored = async || {
        let map: Value = up.api().get(&seats).await.unwrap();
        let rows = map["rows"].as_array().unwrap().iter();
        rows.map(|row| row["seats"].as_str().unwrap()).collect::<String>()
    };
    assert!(stored().await.contains('s'));
    for visitor in [teacher, student] {
        until("the stored map", async || map_on_screen(visitor).await == stored().await).await;
    }
    teacher.click("#new-hall").await;
    student.sees("#shop-news", "This is a new hall").await;
    student.sees("#hall-count", "96 free").await;
}

struct Student {
    api: Api,
    secret: String,
    buyer: String,
    hall: String,
}

impl Student {
    async fn enter(up: &Up, number: usize) -> Self {
        let (api, secret) = (up.student_api(), format!("the secret of student {number}"));
        let stranger = Self { api, secret, buyer: String::new(), hall: String::new() };
        let entered: Value = stranger.ask(Method::GET, "", json!({})).await.json().unwrap();
        let [buyer, hall] = ["buyer", "hall"].map(|field| entered[field].as_str().unwrap());
        Self { buyer: buyer.into(), hall: format!("/events/{hall}"), ..stranger }
    }

    async fn ask(&self, method: Method, path: &str, body: Value) -> Reply {
        let request = self.api.request(method, &format!("/web/api/shop{path}"));
        let request = request.header("x-visitor", &self.secret).body(body.to_string().into());
        self.api.send(request.unwrap()).await.unwrap()
    }

    fn basket(&self, seat: &str) -> Value {
        json!({"buyer": self.buyer, "items": [{"type": "Stalls", "seats": [seat]}]})
    }
}

#[tokio::test]
async fn of_forty_students_one_gets_the_seat_and_no_other_can_touch_the_order() {
    let cluster = Cluster::start(plan(2, Some(TOKEN))).await.unwrap();
    let up = Up::attach_with(&cluster, STUDENTS);
    let class = join_all((0..40).map(|number| Student::enter(&up, number))).await;
    let (hall, holds) = (&class[0].hall, format!("{}/holds", class[0].hall));
    let grabs =
        class.iter().map(|student| student.ask(Method::POST, &holds, student.basket("C-6")));
    let (won, lost): (Vec<_>, Vec<_>) =
        class.iter().zip(join_all(grabs).await).partition(|(_, reply)| reply.status == 201);
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|(_, reply)| reply.problem().unwrap().code == "seat_taken"));

    let ((winner, reply), (rival, _)) = (&won[0], &lost[0]);
    let order = format!("{hall}/orders/{}", reply.json::<Value>().unwrap()["id"].as_str().unwrap());
    let admin = &cluster.apis().unwrap()[0];
    let other: Value =
        admin.post("/events", json!({"name": "Other", "capacity": 9})).await.unwrap();
    let other = format!("/events/{}", other["id"].as_str().unwrap());
    let refused = [
        (Method::POST, format!("{order}/cancel"), json!({}), 403),
        (Method::POST, format!("{order}/confirm"), json!({}), 403),
        (Method::PATCH, order.clone(), json!({"quantity": 1}), 403),
        (Method::POST, holds.clone(), winner.basket("C-7"), 403),
        (Method::POST, format!("{holds}?strategy=none"), rival.basket("C-7"), 422),
        (Method::POST, format!("{hall}/purchases"), rival.basket("C-7"), 403),
        (Method::GET, format!("{hall}/orders"), json!({}), 403),
        (Method::GET, format!("{hall}/orders?buyer={}", winner.buyer), json!({}), 403),
        (Method::GET, format!("{hall}/audit"), json!({}), 403),
        (Method::PATCH, hall.clone(), json!({"capacity": 1}), 405),
        (Method::DELETE, hall.clone(), json!({}), 405),
        (Method::GET, format!("{other}/changes"), json!({}), 404),
        (Method::POST, format!("{other}/holds"), rival.basket("C-7"), 404),
    ];
    for (method, path, body, status) in refused {
        assert_eq!(rival.ask(method.clone(), &path, body).await.status, status, "{method} {path}");
    }
    assert_eq!(admin.get::<Value>(&order).await.unwrap()["status"], "held");
    let cancelled = winner.ask(Method::POST, &format!("{order}/cancel"), json!({})).await;
    assert_eq!(cancelled.json::<Value>().unwrap()["status"], "cancelled");
}
