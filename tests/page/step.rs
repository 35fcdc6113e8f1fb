use boxoffice::{
    domain::Event,
    http::Page,
    lab::cluster::{Cluster, Plan, Signal},
    shop::Server,
    strategy,
};
use fantoccini::key::Key;
use futures_util::future::join_all;
use hyper::Method;
use rand::{SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    support::{Up, plan, until},
};

/// In the order in which they must be dropped.
async fn open_game(servers: &[Server]) -> (Browser, Up, Cluster) {
    let cluster = Cluster::start(Plan { servers: servers.into(), ..plan(2, None) }).await.unwrap();
    let up = Up::attach(&cluster);
    let browser = Browser::open(&format!("{}/#step", up.url)).await;
    browser.settle().await;
    (browser, up, cluster)
}

async fn buyers_of_latest_game(up: &Up) -> Vec<String> {
    let events: Page<Event> = up.api().get("/events").await.unwrap();
    let orders = up.api().orders(events.items.last().unwrap().id).await.unwrap();
    let mut buyers: Vec<String> = orders.iter().map(|order| order.buyer.to_string()).collect();
    buyers.sort();
    buyers
}

#[tokio::test]
async fn stepping_oversells_with_none_and_cannot_with_row_lock() {
    let (browser, up, _cluster) = &open_game(&[]).await;
    browser.play("step-A step-B").await;
    assert_eq!(browser.texts(".belief").await, ["I see 1 left"; 2]);
    assert!(browser.text("#buyer-A .statement").await.starts_with("SELECT remaining"));
    browser.play("step-A step-B").await;
    assert_eq!(browser.text(".challenge .verdict").await, "oversold");
    assert_eq!(browser.texts("#remaining, #sold").await, ["0", "2"]);
    assert!(browser.text(".moments .damage").await.starts_with("B UPDATE"));
    assert_eq!(buyers_of_latest_game(up).await.len(), 2);

    assert_eq!(
        browser.text(".story").await,
        "A bought the ticket (step 3). B had read 1 left (step 2), and bought it too (step 4)."
    );

    // The keyboard does as well as the mouse.
    browser.new_game("row-lock").await;
    browser.run("document.activeElement.blur()", ()).await;
    browser.press("abab").await;
    browser.settle().await;
    assert_eq!(browser.text("#buyer-B .tag").await, "blocked");
    assert_eq!(browser.texts("#holders, #waiters").await, ["A", "B"]);
    browser.play("step-A").await;
    assert_eq!(browser.texts("#holders, #waiters").await, ["B", "nobody"]);
    browser.press("abbbb").await;
    browser.sees(".story", "B had to wait (step 2). A bought the ticket").await;
    assert_eq!(browser.text(".challenge .verdict").await, "not oversold");
    assert_eq!(browser.texts(".buyer .tag").await, ["has a ticket", "has no ticket"]);
    assert_eq!(buyers_of_latest_game(up).await.len(), 1);

    browser.click("#show-source").await;
    let source = browser.run("return document.getElementById('source').textContent", ()).await;
    assert_eq!(source, strategy::find("row-lock").unwrap().source);
}

#[tokio::test]
async fn a_lease_that_runs_out_oversells_only_without_a_fence() {
    let (browser, up, _cluster) = &open_game(&[Server::Redis]).await;
    for (strategy, orders) in [("redis-setnx", 2), ("redis-lock", 1)] {
        browser.new_game(strategy).await;
        browser.play("step-A step-A step-B").await;
        assert_eq!(browser.texts("#holders, #waiters").await, ["A", "B"]);
        browser.play("lease-A step-B step-B step-B step-A").await;
        assert_eq!(browser.text("#sold").await, orders.to_string(), "{strategy}");
        assert_eq!(buyers_of_latest_game(up).await.len(), orders, "{strategy}");
    }
    assert_eq!(browser.text("#buyer-A .tag").await, "rejected");

    browser.click("#show-source").await;
    browser.click("#source-tabs :nth-child(2)").await;
    assert!(browser.text("#source").await.to_uppercase().contains("PEXPIRE"));
}

#[tokio::test]
async fn a_holder_that_buys_after_its_lease_is_not_said_to_be_refused() {
    let (browser, _up, _cluster) = &open_game(&[Server::Redis]).await;
    browser.new_game("redis-lock").await;
    browser.play("step-A step-A lease-A").await;
    browser.press("aaaabbbbbb").await;
    let story = browser.text(".story").await;
    let told = "A's lease ran out (step 3). A bought the ticket without the lock (step 4): a fence \
        refuses only an old token, and 1 was still the latest. B began only after the sale";
    assert!(story.starts_with(told), "{story}");
}

#[tokio::test]
async fn in_any_order_of_steps_those_said_to_have_bought_are_those_with_an_order() {
    let cluster =
        Cluster::start(Plan { servers: vec![Server::Redis], ..plan(2, None) }).await.unwrap();
    let up = Up::attach(&cluster);
    let (api, mut random) = (up.api(), SmallRng::seed_from_u64(1));
    let offered =
        strategy::ALL.iter().filter(|one| matches!(one.needs, Server::Postgres | Server::Redis));
    for (strategy, round) in offered.flat_map(|one| (0..6).map(|round| (one.name, round))) {
        let opening: String =
            (0..10).map(|_| *b"AABBab".choose(&mut random).unwrap() as char).collect();
        let moves = opening + &"AB".repeat(20);
        let new = json!({"strategy": strategy, "event": "Any", "moves": moves, "one_instance": round % 2 == 0});
        let game: Value = api.post("/web/api/games", &new).await.unwrap();
        assert_eq!((&game["can_go_on"], &game["trouble"]), (&json!(false), &Value::Null), "{new}");

        let story = game["challenge"].as_str().unwrap();
        let is_said = |buyer: &&str| {
            ["bought", "had read"].iter().any(|deed| story.contains(&format!("{buyer} {deed}")))
        };
        let said: Vec<&str> = ["A", "B"].into_iter().filter(is_said).collect();
        assert_eq!(buyers_of_latest_game(&up).await, said, "{new}: {story}");
        let path = format!("/web/api/games/{}", game["id"].as_str().unwrap());
        api.call(Method::DELETE, &path, None).await.unwrap();
    }
}

#[tokio::test]
async fn a_step_is_shown_even_if_the_locks_server_cannot_be_asked() {
    let (browser, up, cluster) = &open_game(&[Server::Redis]).await;
    browser.new_game("redis-lock").await;
    browser.play("step-A step-A").await;
    cluster.redis.as_ref().unwrap().signal(Signal::SIGSTOP);
    browser.click("#step-A").await;
    let trouble = browser.sees("#step-error", "The step was taken").await;
    assert!(trouble.contains("Redis") && !trouble.contains("changed"), "{trouble}");
    assert_eq!(browser.texts("#sold, #holders").await, ["1", "unknown"]);
    assert_eq!(browser.texts(".moments li").await.len(), 3);
    assert_eq!(buyers_of_latest_game(up).await.len(), 1);
}

#[tokio::test]
async fn the_board_is_always_of_the_strategy_in_the_list() {
    let (browser, _up, _cluster) = &open_game(&[]).await;
    browser.fill("#event", " ").await;
    browser.new_game("row-lock").await;
    assert_eq!(browser.text("#event-name").await, "Closing night");

    // Letters that are typed into the list choose a strategy, and move nobody.
    browser.run("document.getElementById('strategy').focus()", ()).await;
    browser.press("batch").await;
    browser.sees("#playing", "batch").await;
    browser.settle().await;
    assert_eq!(browser.texts(".moments li").await, [""; 0]);
}

#[tokio::test]
async fn the_exact_sql_stays_open_and_a_reload_keeps_the_position() {
    let (browser, _up, _cluster) = &open_game(&[]).await;
    browser.new_game("optimistic").await;
    browser.play("step-A").await;
    browser.click("#buyer-A summary").await;
    browser.play("step-B step-A").await;
    assert!(browser.text("#buyer-A pre").await.contains("UPDATE"));

    let before = browser.texts(".moments q").await;
    browser.client.refresh().await.unwrap();
    browser.settle().await;
    assert_eq!(browser.text("#playing").await, "optimistic");
    assert_eq!(browser.texts(".moments q").await, before);
}

#[tokio::test]
async fn an_event_named_script_stays_text() {
    let (browser, up, _cluster) = &open_game(&[]).await;
    for name in ["<script>", "\"><script>document.title = 1</script><img src=x> &amp;"] {
        browser.fill("#event", &format!("{name}{}", Key::Enter)).await;
        browser.play("step-A").await;
        assert_eq!(browser.text("#event-name").await, name);
        let markup = "return document.querySelectorAll('#event-name *, body script').length";
        assert_eq!(browser.run(markup, ()).await, 0);
    }
    let page = up.api().call(Method::GET, "/", None).await.unwrap();
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
}

#[tokio::test]
async fn games_are_bounded_and_an_abandoned_one_releases_its_lock() {
    let cluster = Cluster::start(plan(1, None)).await.unwrap();
    let up = Up::attach(&cluster);
    let api = up.api();
    let postgres = boxoffice::store::connect(&cluster.postgres.url).await.unwrap();
    let locked_rows = async || {
        let sql = "SELECT count(*) FROM events
            WHERE id NOT IN (SELECT id FROM events FOR UPDATE SKIP LOCKED)";
        postgres.query_one(sql, &[]).await.unwrap().get::<_, i64>(0)
    };
    let start = async || {
        let new = json!({"strategy": "row-lock", "event": "Left behind"});
        let game: Value = api.post("/web/api/games", new).await?;
        let path = format!("/web/api/games/{}", game["id"].as_str().unwrap());
        api.post::<Value>(&path, json!({"step": "A"})).await?;
        api.post::<Value>(&path, json!({"step": "B"})).await?;
        anyhow::Ok(path)
    };
    let games = join_all((0..33).map(|_| start())).await;
    let (games, refused): (Vec<_>, Vec<_>) = games.into_iter().partition(Result::is_ok);
    let refused: Vec<String> =
        refused.into_iter().map(|game| game.unwrap_err().to_string()).collect();
    assert_eq!(refused, ["409 busy: 32 games are being played; try again when one ends"]);
    assert_eq!(locked_rows().await, 32);
    let [watched, abandoned] = [0, 1].map(|game| games[game].as_ref().unwrap().clone());

    until("the silent games to end", async || {
        assert_eq!(api.call(Method::GET, &watched, None).await.unwrap().status, 204);
        locked_rows().await == 1
    })
    .await;
    assert_eq!(api.call(Method::GET, &abandoned, None).await.unwrap().status, 404);
    start().await.unwrap();

    // The instance outlives `up`, and is left holding nothing.
    drop(up);
    until("the last games to end", async || locked_rows().await == 0).await;
}
