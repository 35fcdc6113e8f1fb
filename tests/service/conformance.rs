//! What every strategy in the registry promises, on real instances.

use boxoffice::{
    domain::Verdict,
    lab::load::{FlashSale, Profile},
    strategy::{self, Strategy},
};
use futures_util::future::join_all;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::*;

#[tokio::test]
async fn a_flash_sale_is_exact_wherever_the_strategy_promises_it() {
    let cluster = shared().await;
    let apis = cluster.apis().unwrap();
    let profile = Profile { tickets: 60, buyers: 240, connections: 48, ..Profile::default() };
    let alone = (!ON_CITUS).then_some((named("mutex"), 1));
    let runs = offered().into_iter().map(|strategy| (strategy, 3)).chain(alone);
    for (strategy, instances) in runs {
        let is_exact = strategy.safety.promises_exact(instances);
        let row = if is_exact {
            flash_sale(&apis[..instances], strategy, &profile).await
        } else {
            let sale = FlashSale::prepare(&apis[..instances], strategy, &profile).await.unwrap();
            let show = Show { id: sale.events[0].id, apis: apis.clone() };
            // Three writes rest on the same read. Two could be the halves of one double click.
            HeldRow::lock(&cluster, &show).await.release_into(3, sale.run()).await.unwrap()
        };
        assert_eq!(row.instances, instances);
        if is_exact {
            let result = (row.verdict, row.findings.sold, row.fence_refusals);
            assert_eq!(result, (Verdict::Correct, 60, 0), "{row:?}");
        } else {
            assert_eq!(row.verdict, Verdict::Oversold, "{row:?}");
        }
    }
}

#[tokio::test]
async fn switching_strategies_under_load_keeps_the_books_exact() {
    let cluster = shared().await;
    let profile = Profile {
        tickets: 1_000_000,
        buyers: 1_000_000,
        connections: 24,
        max_quantity: 3,
        max_per_buyer: Some(3),
        hold: 0.4,
        confirm: 0.7,
        cancel: 0.3,
        ..Profile::default()
    };
    let apis = cluster.apis().unwrap();
    let sale = FlashSale::prepare(&apis, strategy::DEFAULT, &profile).await.unwrap();
    let show = Show { id: sale.events[0].id, apis };
    let event = async || show.api(0).event(show.id).await.unwrap();
    let switch = async {
        // Strides through the list put each strategy next to several others.
        let safe = safe();
        let tour =
            [1, 3, 5].into_iter().flat_map(|stride| (0..safe.len()).map(move |i| i * stride));
        for stop in tour {
            let change = json!({"strategy": safe[stop % safe.len()].name});
            eventually("it switches", async || {
                show.change(stop, change.clone()).await.status == 200
            })
            .await;
            let version = event().await.version;
            eventually("it sells", async || event().await.version > version + 8).await;
        }
        sale.stop.cancel();
    };
    // A lost update would show as drift, however much stock is left.
    let row = tokio::join!(sale.run(), switch).0.unwrap();
    assert_eq!(row.verdict, Verdict::Correct, "{row:?}");
    assert!(show.counts().await.2 > 0);
}

#[tokio::test]
async fn any_two_safe_strategies_sell_the_last_ticket_once() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 0).await;
    let (safe, mut capacity) = (safe(), 0);
    for (index, first) in safe.iter().enumerate() {
        for second in &safe[index + 1..] {
            capacity += 1;
            assert_eq!(show.change(0, json!({"capacity": capacity})).await.outcome(), "ok");
            let routes =
                [first, second].map(|strategy| format!("purchases?strategy={}", strategy.name));
            let both = join_all([0, 1].map(|on| show.order(on, &routes[on], "ana", 1, None)));
            let replies = HeldRow::lock(&cluster, &show).await.release_into(2, both).await;
            assert_eq!(tally(&replies), "1 placed, 1 sold_out", "{routes:?}");
            assert_eq!(replies[0].header("x-strategy"), Some(first.name));
        }
    }
    assert_eq!(show.counts().await, (0, 0, capacity));
}

#[tokio::test]
async fn a_switch_takes_effect_at_once_on_every_instance() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 100).await;
    for strategy in strategy::ALL {
        assert_eq!(show.change(0, json!({"strategy": strategy.name})).await.outcome(), "ok");
        for on in [1, 2, 0] {
            let reply = show.buy(on, "ana", 1).await;
            assert_eq!(reply.outcome(), "placed");
            assert_eq!(reply.header("x-strategy"), Some(strategy.name));
            assert_eq!(reply.header("x-instance"), Some(cluster.instances[on].name()));
        }
    }
}

#[tokio::test]
async fn a_lock_held_from_outside_stops_the_sale() {
    let cluster = shared().await;
    let distributed = async |(on, strategy): (usize, &&Strategy)| {
        let Some(kind) = strategy.lock else { return };
        let show = Show::new(&cluster, strategy.name, 1).await;
        let guard = hold_lock(&cluster, kind, &show).await;
        assert_eq!(show.buy(on, "ana", 1).await.outcome(), "busy", "{}", strategy.name);
        assert_eq!(show.counts().await, (1, 0, 0));
        guard.release().await.unwrap();
        assert_eq!(show.buy(on, "ana", 1).await.outcome(), "placed", "{}", strategy.name);
    };
    let advisory = async {
        let (show, mut db) =
            (Show::new(&cluster, "advisory-lock", 1).await, connect(&cluster).await);
        let number = format!("hashtextextended('boxoffice:event:{}', 0)", show.id);
        execute(&mut db, &format!("SELECT pg_advisory_lock({number})")).await;
        assert_eq!(show.buy(2, "ana", 1).await.outcome(), "busy");
        execute(&mut db, &format!("SELECT pg_advisory_unlock({number})")).await;
        assert_eq!(show.buy(2, "ana", 1).await.outcome(), "placed");
    };
    tokio::join!(join_all(strategy::ALL.iter().enumerate().map(distributed)), advisory);
}

#[tokio::test]
async fn a_blocked_event_stalls_no_other() {
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    let blocked = Show::new(&cluster, "batch", 1000).await;
    let stuck = blocked.hold(0, "ana", 1).await.order();
    let row = HeldRow::lock(&cluster, &blocked).await;
    make_overdue(&mut db, blocked.id, stuck.id).await;

    let done = CancellationToken::new();
    let keep_knocking = async || {
        while !done.is_cancelled() {
            let (sale, cancel) =
                tokio::join!(blocked.buy(0, "ben", 1), blocked.settle(0, stuck.id, "cancel"));
            assert_eq!(tally(&[sale, cancel]), "2 busy");
        }
    };
    let carry_on = async {
        let free = Show::new(&cluster, "batch", 100).await;
        for _ in 0..20 {
            let hold = free.hold(0, "cy", 1).await.order();
            assert_eq!(free.settle(0, hold.id, "confirm").await.outcome(), "ok");
        }
        make_overdue(&mut db, free.id, free.hold(0, "cy", 1).await.order().id).await;
        free.until_counts((80, 0, 20)).await;
        done.cancel();
    };
    tokio::join!(join_all((0..20).map(|_| keep_knocking())), carry_on);

    assert_eq!(blocked.counts().await, (999, 1, 0));
    row.release().await;
    blocked.until_counts((1000, 0, 0)).await;
}
