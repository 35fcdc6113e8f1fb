//! Shards that move while their events sell.

use std::time::Duration;

use boxoffice::{
    domain::Verdict,
    lab::load::{FlashSale, Goods, Profile},
};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::Instant;

use crate::{site::*, support::*};

#[tokio::test]
async fn a_worker_is_added_and_filled_in_mid_sale() {
    let cluster = start(plan(2, &[])).await;
    let (apis, mut sales) = (cluster.apis().unwrap(), Vec::new());
    for goods in [Goods::Counted, Goods::Baskets, Goods::Seats] {
        let profile = Profile {
            goods,
            events: 24,
            tickets: 500,
            buyers: 10_000_000,
            connections: 6,
            rate: Some(30),
            max_per_buyer: Some(4),
            double_click: 0.2,
            hold: 0.5,
            confirm: 0.6,
            cancel: 0.3,
            refund: 0.2,
            ..Profile::default()
        };
        sales.push(FlashSale::prepare(&apis, named("batch"), &profile).await.unwrap());
    }
    let all_sell = async || {
        let since = Some(Instant::now());
        eventually("all sell", async || sales.iter().all(|it| *it.latest_sale.lock() > since))
            .await;
    };
    let grow = async {
        all_sell().await;
        let worker = cluster.postgres.add_worker().await.unwrap();
        let mut db = connect(&cluster).await;
        execute(
            &mut db,
            "SELECT rebalance_table_shards('events', rebalance_strategy => 'by_shard_count')",
        )
        .await;
        all_sell().await;
        sales.iter().for_each(|sale| sale.stop.cancel());
        worker
    };
    let (worker, histories) =
        tokio::join!(grow, join_all(sales.iter().map(FlashSale::release_buyers)));
    for (sale, history) in sales.iter().zip(histories) {
        let mut history = history.unwrap();
        history.stopped = false;
        let row = sale.audit(&history).await.unwrap();
        assert!(row.verdict == Verdict::Correct && row.findings.sold > 0, "{row:?}");
    }
    let moved = format!(
        "SELECT count(*) FROM citus_shards WHERE table_name = 'orders'::regclass AND nodeport = {}",
        worker.port()
    );
    assert!(value::<i64>(&connect(&cluster).await, &moved).await > 0);
}

#[tokio::test]
async fn a_shard_does_not_move_from_under_the_lock_on_its_event() {
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let show = Show::new(&cluster, "batch", 2).await.with(json!({"max_per_buyer": 1})).await;
    let plain_lock = format!("SELECT FROM events WHERE id = '{}' FOR UPDATE", show.id);
    let own_lock =
        format!("SELECT FROM boxoffice_lock_books('{}', '{{}}', '{{}}', 1000, 0, 0)", show.id);
    for (lock, holds_it_back) in [(own_lock, true), (plain_lock, false)] {
        let from = home_of(&cluster, &show).await.port();
        let to = cluster.workers.iter().find(|worker| worker.port() != from).unwrap().port();
        let (mut holder, mover) = (connect(&cluster).await, connect(&cluster).await);
        execute(&mut holder, &format!("BEGIN; {lock}")).await;
        let move_it = format!(
            "SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('events', '{}'::uuid),
                                               '127.0.0.1', {from}, '127.0.0.1', {to}, 'block_writes')",
            show.id
        );
        let mut moving = std::pin::pin!(mover.batch_execute(&move_it));
        let (watcher, waits) = (connect(&cluster).await, "SELECT count(*) FROM citus_lock_waits");
        let waited = tokio::select! {
            moved = &mut moving => moved.map(|()| false).unwrap(),
            () = eventually("the move waits", async || {
                tokio::time::sleep(Duration::from_millis(50)).await;
                value::<i64>(&watcher, waits).await > 0
            }) => true,
        };
        assert_eq!(waited, holds_it_back, "{lock}");
        execute(&mut holder, "ROLLBACK").await;
        if waited {
            moving.await.unwrap();
        }
        assert_eq!(home_of(&cluster, &show).await.port(), to);
    }
    assert_eq!(
        tally(&[show.buy(0, "ana", 1).await, show.buy(0, "ana", 1).await]),
        "1 buyer_limit, 1 placed"
    );
}
