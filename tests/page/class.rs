//! The student link, and a class of forty on it.

use boxoffice::lab::{api::Api, cluster::Cluster};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{STUDENTS, Up, plan, refusal, until},
};

#[tokio::test]
async fn a_student_watches_a_race_and_can_change_nothing() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach_with(&cluster, STUDENTS);
    let (link, api) = (up.student_link(), up.student_api());
    assert!(up.welcome.contains("█▀▀▀▀▀█"), "{}", up.welcome);
    let (teacher, student) = (Browser::open(&up.url).await, Browser::phone(&link).await);
    student.sees("#race-intro", "as soon as the teacher starts one").await;
    teacher.race().await;
    student.sees("[data-strategy=batch] .verdict", "correct").await;
    assert_eq!(student.texts("#start, #stop, #docs, #invite").await, [""; 0]);

    let event: Value =
        up.api().post("/events", json!({"name": "Mine", "capacity": 1})).await.unwrap();
    let event = format!("/events/{}", event["id"].as_str().unwrap());
    let forbidden = [
        (Method::POST, "/web/api/race"),
        (Method::DELETE, "/web/api/race"),
        (Method::POST, "/web/api/shop"),
        (Method::GET, "/web/api/class"),
        (Method::GET, "/events"),
        (Method::PATCH, &event),
        (Method::POST, &format!("{event}/purchases")),
        (Method::POST, "/lab/buyers"),
    ];
    for (method, path) in forbidden {
        let reply = api.call(method.clone(), path, Some(&json!({}))).await.unwrap();
        assert_eq!(reply.status, 403, "{method} {path}");
    }
    let keyless = Api::new(&api.url(), None).unwrap();
    assert_eq!(keyless.call(Method::GET, "/web/api/race", None).await.unwrap().status, 401);
    student.client.goto(&format!("{link}0")).await.unwrap();
    student.sees("#connection", "not the current one").await;

    teacher.click("#invite").await;
    teacher.sees("#invitation-link", &link).await;
    let is_drawn = "return document.getElementById('invitation-code').naturalWidth > 0";
    until("the QR code", async || teacher.run(is_drawn, ()).await == true).await;
}

#[tokio::test]
async fn forty_games_hold_their_locks_at_once_and_forty_runs_are_shared() {
    let up = Up::start(STUDENTS);
    let api = up.student_api();
    let start = async |strategy: &&str| {
        let new = json!({"strategy": strategy, "event": "Lab", "moves": "AB"});
        api.post::<Value>("/web/api/games", new).await.unwrap()
    };
    // Under these, both buyers keep a connection to Postgres.
    let games = join_all(["row-lock", "advisory-lock"].iter().cycle().take(40).map(start)).await;
    let finish = async |mut game: Value| {
        assert_eq!(game["buyers"][1]["waits"], true, "{game}");
        let path = format!("/web/api/games/{}", game["id"].as_str().unwrap());
        for buyer in [0, 1] {
            while game["buyers"][buyer]["is_done"] == false {
                let step = json!({"step": game["buyers"][buyer]["name"]});
                game = api.post(&path, step).await.unwrap();
                assert_eq!(game["trouble"], Value::Null);
            }
        }
        assert!(game["challenge"].as_str().unwrap().contains("1 sold for 1 seat"), "{game}");
    };
    join_all(games.into_iter().map(finish)).await;

    let names = ["lost-update", "mutex-two-instances"];
    let ask = async |name: &&str| api.post::<Value>(&format!("/web/api/failures/{name}"), ()).await;
    for queued in join_all(names.iter().cycle().take(40).map(ask)).await {
        assert!(queued.unwrap()["queue"].as_array().unwrap().len() <= 2);
    }
    // Nor is the teacher refused.
    let race = json!({"strategies": ["batch"], "tickets": 1, "buyers": 2, "instances": 1});
    up.api().post::<Value>("/web/api/race", race).await.unwrap();
    let runs = async || api.get::<Value>("/web/api/status").await.unwrap()["failures"].take();
    until("the runs", async || runs().await["queue"] == json!([])).await;
    assert_eq!(runs().await["errors"], json!({}));
    assert_eq!(runs().await["results"].as_object().unwrap().len(), 2);
}

#[test]
fn a_student_link_that_cannot_work_is_refused() {
    let says = |flags: &[&str], cause: &str| {
        let said = refusal(&[&["up", "--listen", "127.0.0.1:0"], flags].concat());
        assert!(said.contains(cause), "{said}");
    };
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    says(&["--students", &taken.local_addr().unwrap().to_string()], "--students: cannot listen");
    says(&[STUDENTS, &["--student-key", "open sesame"]].concat(), "--student-key");
    says(&[STUDENTS, &["--student-url", "localhost:8081"]].concat(), "--student-url");
    says(&["--student-key", "sesame"], "--students");
}
