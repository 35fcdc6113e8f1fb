//! Each buyer takes its tickets in the order in which they were put in the basket.

use tokio_postgres::error::SqlState;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::{Session, message_of},
    variant::Variant,
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "basket-deadlock",
    broken: "Two baskets lock the same rows in opposite orders",
    fixed_by: "one order of locking",
    invariant: invariant::NO_NEEDLESS_REFUSAL,
    lesson: "Every UPDATE takes a lock until the commit, so two baskets can each hold what the \
             other waits for, until Postgres aborts one. Take the locks in the same order \
             everywhere, and no such circle can form.",
    needs: &[],
    story: Story::Sql {
        tables:
            "CREATE TABLE stock (type text PRIMARY KEY, remaining bigint CHECK (remaining >= 0));
                 INSERT INTO stock VALUES ('adult', 5), ('child', 5);
                 CREATE TABLE baskets (buyer text)",
        figures: "SELECT (SELECT remaining FROM stock WHERE type = 'adult') AS adult,
                         (SELECT remaining FROM stock WHERE type = 'child') AS child,
                         (SELECT count(*) FROM baskets) AS orders",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

async fn buy(db: Session, mut basket: [&str; 2], variant: Variant) -> anyhow::Result<()> {
    if variant == Variant::Fixed {
        basket.sort_unstable();
    }
    db.run("BEGIN").await?;
    for kind in basket {
        let take = format!("UPDATE stock SET remaining = remaining - 1 WHERE type = '{kind}'");
        if let Err(error) = db.run(&take).await {
            let why = message_of(error, SqlState::T_R_DEADLOCK_DETECTED)?;
            return db.give_up(&format!("Postgres has aborted me: {why}")).await;
        }
        db.pause(Point::Written, &format!("I hold the {kind} row until I commit")).await?;
    }
    db.run(&format!("INSERT INTO baskets VALUES ('{}')", db.name)).await?;
    db.commit("I have both tickets").await
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    let variant = sandbox.variant;
    sandbox.note("A's basket is an adult and a child, and B's a child and an adult").await?;
    let a = sandbox.enter("A", |db| buy(db, ["adult", "child"], variant)).await?;
    let b = sandbox.enter("B", |db| buy(db, ["child", "adult"], variant)).await?;
    sandbox.steps(&[a, b, a, b]).await?;
    sandbox.finish(&[a, b]).await?;

    let orders = sandbox.figure("orders").await?;
    let left = sandbox.figure("adult").await?.min(sandbox.figure("child").await?);
    Ok(Finding {
        violated: orders < 2 && left > 0,
        evidence: format!("Postgres has {orders} of the 2 baskets, and tickets for {left} more."),
        damage: sandbox.last_step(b, Point::Rejected),
        cause: sandbox.last_step(b, Point::Written),
    })
}
