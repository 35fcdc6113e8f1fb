//! Finding a buyer's orders, exporting them all, and removing what is stored about a buyer.

use boxoffice::{domain::Order, http::Page};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

async fn export(show: &Show, query: &str) -> (String, Vec<csv::StringRecord>) {
    let reply = show.get_with(1, &format!("/orders{query}"), ("Accept", "text/csv")).await;
    assert_eq!(reply.header("content-type"), Some("text/csv; charset=utf-8"));
    let rows = csv::Reader::from_reader(&*reply.body).into_records().map(Result::unwrap).collect();
    (reply.text(), rows)
}

#[tokio::test]
async fn orders_are_found_by_buyer_and_status() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 4).await;
    for (route, buyer) in [
        ("purchases", "a+b@x"),
        ("holds", "a+b@x"),
        ("holds", "a+b@x"),
        ("holds", "A+b@x"),
        ("waitlist", "a+b@x"),
    ] {
        show.order(0, route, buyer, 1, None).await.order();
    }
    for (query, expected) in [
        ("buyer=a%2Bb@x", 4),
        ("buyer=a%2Bb@x&status=held", 2),
        ("status=held", 3),
        ("status=waiting", 1),
        ("buyer=a", 0),
    ] {
        let (mut found, mut after) = (0, Some(uuid::Uuid::nil()));
        while let Some(id) = after {
            let page = show.get(found, &format!("/orders?{query}&limit=1&after={id}")).await;
            let Page::<Order> { items, next } = page.json().unwrap();
            (found, after) = (found + items.len(), next);
        }
        assert_eq!(
            (found, export(&show, &format!("?{query}")).await.1.len()),
            (expected, expected)
        );
    }
    assert_eq!(show.get(0, "/orders?status=paid").await.status, 422);
}

#[tokio::test]
async fn a_spreadsheet_gets_every_buyer_as_text() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 100).await;
    let marked = [
        "=1+1", "+49 30", "-2", "@SUM(A1)", "\t=1", " =1", "007", "1e5", "1-2", "Mar 3", "TRUE",
        "'a", "\"a",
    ];
    let plain = ["ana", "buyer-1", "Zoë", "a,b", "a\"b", "a\r\nb", "x;=1+1", "x\t=1+1"];
    let mut expected = Vec::new();
    for (mark, buyers) in [("'", &marked[..]), ("", &plain[..])] {
        for buyer in buyers {
            let id = show.buy(0, buyer, 1).await.order().id;
            expected.push((id.to_string(), format!("{mark}{buyer}")));
        }
    }
    expected.sort_unstable();
    let (text, rows) = export(&show, "").await;
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row[0].to_owned(), row[2].to_owned()))),
        expected
    );
    assert!(text.starts_with('\u{feff}') && text.contains(r#","x;=1+1","#), "{text}");
}

#[tokio::test]
async fn an_export_of_several_reads_has_each_order_once() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 2000).await;
    for _ in 0..20 {
        assert_eq!(tally(&join_all((0..100).map(|on| show.buy(on, "fan", 1))).await), "100 placed");
    }
    let stored = show.api(0).orders(show.id).await.unwrap();
    let (_, rows) = export(&show, "").await;
    assert!(rows.iter().map(|row| row[0].to_owned()).eq(stored.iter().map(|it| it.id.to_string())));
    assert_eq!(show.get_with(0, "/orders?limit=5", ("Accept", "text/csv")).await.status, 422);
}

#[tokio::test]
async fn the_documented_statement_removes_a_buyer_and_keeps_the_books() {
    const BUYER: &str = "ana@example.com";
    let cluster = shared().await;
    let mut db = connect(&cluster).await;
    let show = Show::with_row(&cluster, 2).await;
    let basket = json!({"buyer": BUYER, "items": [any("stalls", 2)]});
    let key = format!("cart of {BUYER}");
    let order = |line| show.send(0, line, basket.clone(), Some(&key));
    let hold = order("POST /holds").await.order().id;
    show.send(1, "POST /waitlist", basket.clone(), None).await.order();

    let tables =
        "SELECT bool_or(query_to_xml(format('TABLE %I', tablename), true, false, '')::text LIKE $1)
                  FROM pg_tables WHERE schemaname = current_schema()";
    let is_stored = async |db: &tokio_postgres::Client| -> bool {
        db.query_one(tables, &[&format!("%{BUYER}%")]).await.unwrap().get(0)
    };
    assert!(is_stored(&db).await);
    let (_, statement) = include_str!("../../docs/after-the-sale.md").split_once("```sql").unwrap();
    execute(&mut db, statement.split("```").next().unwrap()).await;

    assert_eq!(order("POST /holds").await.outcome(), "idempotency_mismatch");
    assert_eq!(show.settle(0, hold, "cancel").await.outcome(), "ok");
    assert!(!is_stored(&db).await);
    assert!(!json!(show.feed_that_replays().await).to_string().contains(BUYER));
    assert_eq!(show.counts().await, (0, 2, 0));
}
