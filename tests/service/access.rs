//! Who may do what, and what stays secret.

use boxoffice::{
    http::StrategyInfo,
    lab::{
        api::Api,
        cluster::{Plan, Process},
    },
    strategy,
};
use hyper::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn each_route_needs_its_token() {
    let cluster =
        start(Plan { tokens: tokens("the-admin", "the-seller"), ..plan(1, &["--lab"]) }).await;
    let show = Show::new(&cluster, "batch", 100).await;
    let order = format!("/orders/{}", show.hold(0, "ana", 1).await.order().id);
    let other = format!("/orders/{}", show.hold(0, "ana", 1).await.order().id);
    let (event, buyer) = (json!({"name": "x", "capacity": 100}), json!({"buyer": "ben"}));
    let routes = [
        ("sales", Method::GET, "/events".into(), None),
        ("sales", Method::GET, show.path(""), None),
        ("none", Method::GET, "/strategies".into(), None),
        ("none", Method::GET, "/healthz".into(), None),
        ("none", Method::GET, "/readyz".into(), None),
        ("none", Method::GET, "/openapi.json".into(), None),
        ("none", Method::GET, "/docs/".into(), None),
        ("sales", Method::POST, show.path("/purchases"), Some(&buyer)),
        ("sales", Method::POST, show.path("/holds"), Some(&buyer)),
        ("sales", Method::GET, show.path(&order), None),
        ("sales", Method::POST, show.path(&format!("{order}/confirm")), None),
        ("sales", Method::POST, show.path(&format!("{other}/cancel")), None),
        ("sales", Method::POST, show.path("/waitlist"), Some(&buyer)),
        ("sales", Method::PATCH, show.path(&order), Some(&json!({"quantity": 1}))),
        ("sales", Method::GET, show.path("/seats"), None),
        ("sales", Method::GET, show.path("/orders?buyer=ana"), None),
        ("admin", Method::GET, show.path("/orders?status=held"), None),
        ("admin", Method::GET, show.path("/changes"), None),
        ("admin", Method::DELETE, Show::new(&cluster, "batch", 1).await.path(""), None),
        ("admin", Method::POST, show.path("/purchases?strategy=none"), Some(&buyer)),
        ("admin", Method::POST, "/events".into(), Some(&event)),
        ("admin", Method::PATCH, show.path(""), Some(&event)),
        ("admin", Method::GET, show.path("/orders"), None),
        ("admin", Method::GET, show.path("/audit"), None),
        ("admin", Method::GET, "/jobs".into(), None),
        ("admin", Method::PATCH, "/jobs/expire-holds".into(), Some(&json!({}))),
        ("admin", Method::GET, "/metrics".into(), None),
        ("admin", Method::GET, format!("/lab/locks/Postgres/{}", show.id), None),
    ];
    for token in [
        None,
        Some(""),
        Some("the-admi"),
        Some("the-admin2"),
        Some("the-seller"),
        Some("the-admin"),
    ] {
        let api = Api::new(&cluster.instances[0].url, token).unwrap();
        for (needs, method, path, body) in &routes {
            let reply = api.call(method.clone(), path, *body).await.unwrap();
            let expected = match (*needs, token) {
                ("none", _) | (_, Some("the-admin")) | ("sales", Some("the-seller")) => "allowed",
                (_, Some("the-seller")) => "forbidden",
                _ => "unauthorized",
            };
            let outcome =
                if reply.status.is_success() { "allowed".into() } else { reply.outcome() };
            assert_eq!(outcome, expected, "{method} {path} with {token:?}");
            assert_eq!(reply.header("www-authenticate").is_some(), expected == "unauthorized");
        }
    }

    // With the sales token alone, the admin routes are shut and not open.
    let plan = Plan { tokens: tokens("", "the-seller"), ..plan(1, &[]) };
    let instance = Process::instance(&plan, "seller", &cluster.addresses()).await.unwrap();
    for (token, status) in [(None, 401), (Some(""), 401), (Some("the-seller"), 403)] {
        let api = Api::new(&instance.url, token).unwrap();
        assert_eq!(api.call(Method::POST, "/events", Some(&event)).await.unwrap().status, status);
    }
}

#[tokio::test]
async fn without_a_token_other_sites_are_refused() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 100).await;
    let cases = [
        ("localhost:8080", Some("http://localhost:8080"), "placed"),
        ("[::1]:8080", None, "placed"),
        ("localhost:8080", Some("https://shop.example"), "forbidden"),
        ("localhost:8080", Some("http://localhost:3000"), "forbidden"),
        ("localhost:8080", Some("null"), "forbidden"),
        ("shop.example:8080", Some("http://shop.example:8080"), "forbidden"),
        ("localhost.shop.example", None, "forbidden"),
    ];
    for (host, origin, expected) in cases {
        let mut request =
            show.api(0).request(Method::POST, &show.path("/purchases")).header("Host", host);
        if let Some(origin) = origin {
            request = request.header("Origin", origin);
        }
        let reply = show.api(0).send(request.body(r#"{"buyer": "ana"}"#.into()).unwrap()).await;
        assert_eq!(reply.unwrap().outcome(), expected, "{host} {origin:?}");
    }
    assert_eq!(show.counts().await, (98, 0, 2));
}

#[tokio::test]
async fn without_a_token_only_loopback_is_listened_on() {
    // No database is given, so nothing would be served even if the guard failed.
    for token in ["", " "] {
        let serve =
            Serve::spawn(&[("BOXOFFICE_LISTEN", "0.0.0.0:0"), ("BOXOFFICE_ADMIN_TOKEN", token)]);
        assert!(serve.refusal().await.contains("set BOXOFFICE_ADMIN_TOKEN"));
    }
    assert!(Serve::spawn(&[]).refusal().await.contains("DATABASE_URL is not set"));
}

#[tokio::test]
async fn a_strategy_that_cannot_run_here_says_why() {
    let cluster = shared().await;
    let bare = Serve::spawn(&[("DATABASE_URL", &cluster.postgres.url), ("BOXOFFICE_NO_JOBS", "1")]);
    let api = bare.api(None).await;
    let listed: Vec<StrategyInfo> = api.get("/strategies").await.unwrap();
    assert_eq!(listed.len(), strategy::ALL.len());
    let description: Value = api.get("/openapi.json").await.unwrap();
    let offered =
        &description["components"]["schemas"]["EventChange"]["properties"]["strategy"]["enum"];
    let available = listed.iter().filter(|listed| listed.available).map(|listed| &listed.name);
    assert_eq!(*offered, json!(available.collect::<Vec<_>>()));
    for (strategy, listed) in strategy::ALL.iter().zip(listed) {
        // An instance that has everything made the event.
        let show = Show { apis: vec![api.clone()], ..Show::new(&cluster, strategy.name, 5).await };
        let new = json!({"name": "x", "capacity": 1, "strategy": strategy.name});
        let replies = [
            api.call(Method::POST, "/events", Some(&new)).await.unwrap(),
            show.change(0, json!({"strategy": strategy.name})).await,
            show.buy(0, "ana", 1).await,
        ];
        let remedy = if strategy.is_safe() { strategy.needs.variable() } else { "--lab" };
        assert_eq!(listed.available, remedy == "DATABASE_URL");
        if listed.available {
            assert_eq!(tally(&replies), "1 ok, 2 placed");
        } else {
            assert_eq!(tally(&replies), "3 strategy_unavailable");
            assert!(
                replies.iter().all(|reply| reply.status == 422 && reply.detail().contains(remedy))
            );
        }
        let chosen = show.order(0, "purchases?strategy=batch", "ana", 1, None).await;
        assert!(chosen.status == 422 && chosen.detail().contains("--lab"));
    }
    assert_eq!(api.call(Method::POST, "/lab/buyers", None).await.unwrap().outcome(), "not_found");
}

#[tokio::test]
async fn no_token_or_password_reaches_a_log_or_an_error() {
    let cluster = shared().await;
    let (postgres, redis) = (&cluster.postgres, cluster.redis.as_ref().unwrap());
    let password = url::Url::parse(&postgres.url).unwrap().password().unwrap().to_owned();
    let wrong_password = postgres.url.replace(&password, "s3cret");
    let mut output = String::new();
    for (variable, url) in [
        ("DATABASE_URL", &*wrong_password),
        ("DATABASE_URL", "postgres://user:s3cret@127.0.0.1:port/db"),
        ("DATABASE_URL", "mysql://user:s3cret@127.0.0.1/db"),
        ("REDIS_URL", "redis://:s3cret@127.0.0.1:port"),
        ("REDLOCK_URLS", "redis://:s3cret@127.0.0.1:port,redis://:s3cret@127.0.0.1:port"),
    ] {
        let serve = Serve::spawn(&[
            ("DATABASE_URL", &postgres.url),
            (variable, url),
            ("RUST_LOG", "trace"),
        ]);
        let refusal = serve.refusal().await;
        assert!(refusal.contains(variable), "{refusal}");
        output += &refusal;
    }

    let serve = Serve::spawn(&[
        ("DATABASE_URL", &postgres.url),
        ("REDIS_URL", &format!("redis://:s3cret@127.0.0.1:{}", redis.port())),
        ("BOXOFFICE_ADMIN_TOKEN", "s3cret-admin"),
        ("BOXOFFICE_NO_JOBS", "1"),
        ("RUST_LOG", "trace"),
    ]);
    let show = Show::on(vec![serve.api(Some("s3cret-admin")).await], "redis-lock", 1).await;
    let stranger = Show { apis: vec![serve.api(Some("s3cret-guess")).await], ..show };
    let replies = [show.buy(0, "ana", 1).await, stranger.buy(0, "ana", 1).await];
    assert_eq!(tally(&replies), "1 unauthorized, 1 unavailable");
    output += &format!("{replies:?}{}", serve.log());
    assert!(!output.contains("s3cret") && !output.contains(&password), "{output}");
}
