//! Each ticket is a row, and buyers skip those that others have locked. A has the last one locked,
//! and will not buy it after all.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::Session,
    variant::Variant,
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "skip-locked-false-sellout",
    broken: "A ticket that is only locked is reported as sold",
    fixed_by: "waiting before saying sold out",
    invariant: invariant::NO_NEEDLESS_REFUSAL,
    lesson: "SKIP LOCKED gives no row both when all are sold and when all are busy. Use it to \
             find a ticket quickly, and ask once more without it before you say sold out.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE TABLE tickets (id bigint PRIMARY KEY, buyer text);
                 INSERT INTO tickets VALUES (1, NULL)",
        figures: "SELECT count(*) - count(buyer) AS left, count(buyer) AS sold FROM tickets",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const PICK: &str = "SELECT id FROM tickets WHERE buyer IS NULL LIMIT 1 FOR UPDATE";

async fn buy(db: Session, can_pay: bool, variant: Variant) -> anyhow::Result<()> {
    db.run("BEGIN").await?;
    let mut ticket = db.run(&format!("{PICK} SKIP LOCKED")).await?.pop();
    if ticket.is_none() {
        db.pause(Point::Read, "I get no row").await?;
        if variant == Variant::Fixed {
            ticket = db.run(PICK).await?.pop();
        }
    }
    let Some(ticket) = ticket else { return db.give_up("it is sold out, so I go away").await };
    db.pause(Point::Locked, &format!("I hold ticket {ticket} while I pay")).await?;
    if !can_pay {
        return db.give_up("my card was declined").await;
    }
    db.run(&format!("UPDATE tickets SET buyer = '{}' WHERE id = {ticket}", db.name)).await?;
    db.commit("I have a ticket").await
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    let variant = sandbox.variant;
    let a = sandbox.enter("A", |db| buy(db, false, variant)).await?;
    let b = sandbox.enter("B", |db| buy(db, true, variant)).await?;
    sandbox.steps(&[a]).await?;
    sandbox.finish(&[b, a, b]).await?;

    let (left, sold) = (sandbox.figure("left").await?, sandbox.figure("sold").await?);
    Ok(Finding {
        violated: left > 0,
        evidence: format!("B was ready to pay, and Postgres has {sold} sold and {left} left."),
        damage: sandbox.last_step(b, Point::Rejected),
        cause: sandbox.last_step(b, Point::Read),
    })
}
