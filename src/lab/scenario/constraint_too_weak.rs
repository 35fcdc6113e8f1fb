//! The lost update again, with a constraint behind it. The code is as wrong in both variants.

use tokio_postgres::error::SqlState;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::{Session, message_of},
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "constraint-too-weak",
    broken: "CHECK (remaining >= 0) lets a lost update through",
    fixed_by: "a CHECK on what was sold",
    invariant: invariant::NO_OVERSELL,
    lesson: "A lost update leaves the counter at 0, so a constraint on the counter sees nothing \
             wrong. Check a total that is only ever added to, and a bug in any code that sells \
             becomes an error in place of an oversell.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE TABLE stock (capacity bigint, remaining bigint, sold bigint);
                 INSERT INTO stock VALUES (1, 1, 0)",
        figures: "SELECT remaining AS left, sold FROM stock",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const BROKEN: &str = "ALTER TABLE stock ADD CHECK (remaining >= 0)";
const FIXED: &str = "ALTER TABLE stock ADD CHECK (remaining >= 0 AND sold <= capacity)";

async fn buy(db: Session) -> anyhow::Result<()> {
    let left = db.number("SELECT remaining FROM stock").await?;
    db.pause(Point::Read, &format!("I see {left} left")).await?;
    if left < 1 {
        return db.pause(Point::Answered, "it is sold out").await;
    }
    match db.run(&format!("UPDATE stock SET remaining = {}, sold = sold + 1", left - 1)).await {
        Ok(_) => db.pause(Point::Committed, "I have a ticket").await,
        Err(error) => {
            let why = message_of(error, SqlState::CHECK_VIOLATION)?;
            db.pause(Point::Rejected, &format!("I have no ticket: {why}")).await
        }
    }
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    sandbox.alter(sandbox.variant.choose(BROKEN, FIXED)).await?;
    let constraint = sandbox.last_line();
    let (a, b) = (sandbox.enter("A", buy).await?, sandbox.enter("B", buy).await?);
    sandbox.steps(&[a, b]).await?;
    sandbox.finish(&[a, b]).await?;

    let (left, sold) = (sandbox.figure("left").await?, sandbox.figure("sold").await?);
    Ok(Finding {
        violated: sold > 1,
        evidence: format!("Postgres has {sold} sold of 1 ticket, and the counter says {left}."),
        damage: sandbox.last_step(b, Point::Committed),
        cause: constraint,
    })
}
