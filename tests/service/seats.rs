//! Numbered seats, on several instances at once.

use std::collections::HashSet;

use boxoffice::{
    domain::{Books, Command, Goods, Hall, Kind, Request, Types},
    http::{Changes, SeatRows},
    lab::cluster::Cluster,
};
use chrono::Utc;
use serde_json::{Value, json};

use crate::support::*;

fn stalls(rows: &[(&str, i64, i64)]) -> Value {
    let row =
        |(name, first, seats): &(_, _, _)| json!({"name": name, "first": first, "seats": seats});
    json!({"name": "stalls", "rows": rows.iter().map(row).collect::<Vec<_>>()})
}

async fn hall(cluster: &Cluster, rows: &[(&str, i64, i64)]) -> Show {
    Show::with_types(cluster, 1000, json!([stalls(rows)])).await
}

#[tokio::test]
async fn one_of_fifty_buyers_has_the_seat() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 3).await;
    let replies = show.race_baskets(&cluster, vec![vec![named_seats("stalls", "A-2")]; 50]).await;
    assert_eq!(tally(&replies), "1 placed, 49 seat_taken");
    let mut problems = replies.iter().filter_map(|reply| reply.problem());
    assert!(problems.all(|problem| problem.particulars.seats.join(" ") == "A-2"));
    assert_eq!((&*show.seat_map().await, show.counts().await), ("-s-", (2, 0, 1)));
}

/// The twin of the test above: with the engine's check off, the second sale reaches the key.
#[tokio::test]
async fn the_database_itself_forbids_a_seat_two_owners() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 3).await;
    let types: Types = serde_json::from_value(json!([stalls(&[("A", 1, 3)])])).unwrap();
    let hall = Hall::new(types.seating, std::iter::empty());
    let books = Books::new(show.api(0).event(show.id).await.unwrap(), Utc::now(), Some(hall));
    let buy = || {
        let goods = Goods::basket(serde_json::from_value(json!([any("stalls", 1)])).unwrap());
        let request = Request::new(show.id, Kind::Purchase, "ana".into(), goods, None);
        commit_unchecked(&cluster, books.clone(), Command::Place(request.into()))
    };
    buy().await.unwrap();
    assert!(buy().await.unwrap_err().to_string().contains("boxoffice_taken_seats_pkey"));
    assert_eq!(show.counts().await, (2, 0, 1));
}

#[tokio::test]
async fn of_two_baskets_in_opposite_order_one_wins_whole() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 4).await;
    let basket = |seats: [&str; 2]| seats.map(|seat| named_seats("stalls", seat)).to_vec();
    let baskets = vec![basket(["A-1", "A-4"]), basket(["A-4", "A-1"])];
    assert_eq!(tally(&show.race_baskets(&cluster, baskets).await), "1 placed, 1 seat_taken");
    assert_eq!((&*show.seat_map().await, show.audit().await.orders), ("s--s", 1));
}

#[tokio::test]
async fn a_crowd_for_the_best_seats_fills_the_hall_with_nobody_refused() {
    let cluster = shared().await;
    let show = hall(&cluster, &[("A", 1, 100), ("B", 1, 100), ("C", 1, 100)]).await;
    let replies = show.race_baskets(&cluster, vec![vec![any("stalls", 2)]; 150]).await;
    assert_eq!(tally(&replies), "150 placed");
    let pairs: HashSet<_> = replies.iter().map(|reply| seats_of(&reply.order())).collect();
    let pair = |row, first: i32| format!("{row}-{first} {row}-{}", first + 1);
    let row = |row| (1..100).step_by(2).map(move |first| pair(row, first));
    assert_eq!(pairs, ['A', 'B', 'C'].into_iter().flat_map(row).collect());
    assert_eq!(show.counts().await, (700, 0, 300));
    assert_eq!(show.basket(1, "purchases", vec![any("stalls", 1)]).await.outcome(), "sold_out");
}

#[tokio::test]
async fn an_aisle_parts_a_party_only_if_it_agrees() {
    let cluster = shared().await;
    let show = hall(&cluster, &[("A", 1, 2), ("A", 3, 1)]).await;
    assert_eq!(show.basket(0, "holds", vec![any("stalls", 3)]).await.outcome(), "not_together");
    let apart = json!({"type": "stalls", "quantity": 3, "apart": true});
    assert_eq!(seats_of(&show.basket(1, "holds", vec![apart]).await.order()), "A-1 A-2 A-3");
    assert_eq!(show.seat_map().await, "hh h");
}

#[tokio::test]
async fn a_party_leaves_no_single_seat_where_it_can_and_several_are_arranged_to_fit() {
    let cluster = shared().await;
    let show = hall(&cluster, &[("A", 1, 3), ("B", 1, 4)]).await;
    for (on, (party, seats)) in
        [(2, "B-1 B-2"), (2, "B-3 B-4"), (2, "A-1 A-2"), (1, "A-3")].into_iter().enumerate()
    {
        let order = show.basket(on, "purchases", vec![any("stalls", party)]).await.order();
        assert_eq!(seats_of(&order), seats);
    }
    let show = hall(&cluster, &[("A", 1, 6), ("B", 1, 4)]).await;
    let parties = [3, 4, 3].map(|party| any("stalls", party)).to_vec();
    let order = show.basket(0, "purchases", parties).await.order();
    assert_eq!(seats_of(&order), "A-1 A-2 A-3 B-1 B-2 B-3 B-4 A-4 A-5 A-6");
}

#[tokio::test]
async fn a_seat_that_cannot_be_meant_is_named() {
    let cluster = shared().await;
    let balcony = json!({"name": "balcony", "rows": [{"name": "Z", "seats": 2}]});
    let show = Show::with_types(&cluster, 9, json!([stalls(&[("A", 1, 3)]), balcony])).await;
    for (on, wrong) in ["A-1", "A-4", "A-0", "A-02", "a-2", "A", "Z-1"].into_iter().enumerate() {
        let items = vec![named_seats("stalls", "A-1"), named_seats("stalls", wrong)];
        let reply = show.basket(on, "purchases", items).await;
        assert!(reply.status == 422 && reply.detail().contains(&format!("{wrong:?}")), "{reply:?}");
    }
    assert_eq!(show.basket(0, "waitlist", vec![named_seats("stalls", "A-1")]).await.status, 422);
    assert_eq!(show.seat_map().await, "--- --");
}

#[tokio::test]
async fn a_new_plan_keeps_every_taken_seat_or_changes_nothing() {
    let cluster = shared().await;
    let show = hall(&cluster, &[("A", 1, 4)]).await;
    show.basket(0, "purchases", vec![named_seats("stalls", "A-4")]).await.order();
    show.basket(1, "holds", vec![named_seats("stalls", "A-2")]).await.order();
    let moved = json!({"name": "box", "rows": [{"name": "A", "seats": 1, "first": 4}]});
    for types in [
        json!([stalls(&[("A", 1, 3)])]),
        json!([stalls(&[("A", 3, 9)])]),
        json!([stalls(&[("A", 1, 3)]), moved]),
        json!([{"name": "stalls", "capacity": 50}]),
    ] {
        assert_eq!(show.change(2, json!({"types": types})).await.outcome(), "capacity_too_low");
        assert_eq!(show.seat_map().await, "-h-s");
    }
    let types = json!([stalls(&[("Front", 1, 2), ("A", 2, 3)])]);
    assert_eq!(show.change(2, json!({"types": types})).await.outcome(), "ok");
    assert_eq!(seats_of(&show.basket(0, "holds", vec![any("stalls", 1)]).await.order()), "Front-1");
    assert_eq!((&*show.seat_map().await, show.counts().await), ("h- h-s", (997, 2, 1)));
}

#[tokio::test]
async fn the_seat_map_revalidates_and_continues_in_the_feed() {
    let cluster = shared().await;
    let show = Show::with_row(&cluster, 3).await;
    let hold = show.basket(0, "holds", vec![any("stalls", 3)]).await.order();
    let map = show.get(1, "/seats").await;
    let tag = ("If-None-Match", map.header("etag").unwrap());
    assert_eq!(show.get_with(2, "/seats", tag).await.status, 304);

    show.amend(0, hold.id, json!({"items": [named_seats("stalls", "A-2")]})).await.order();
    assert_eq!(show.get_with(2, "/seats", tag).await.status, 200);
    assert_eq!(show.seat_map().await, "-h-");
    let cursor = map.json::<SeatRows>().unwrap().cursor;
    let since: Changes = show.get(1, &format!("/changes?after={cursor}")).await.json().unwrap();
    let released: Vec<_> = since.items.iter().map(|entry| entry.released.join(" ")).collect();
    assert_eq!(released, ["A-1 A-3"]);
}
