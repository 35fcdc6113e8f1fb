//! Two ticket types share one hall. Each buyer reads both rows and writes only its own, so the
//! writes never meet, and even REPEATABLE READ sees no conflict.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::Session,
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "shared-capacity-write-skew",
    broken: "Two ticket types each take the hall's last place",
    fixed_by: "locking the hall's row",
    invariant: invariant::NO_OVERSELL,
    lesson: "When a rule spans several rows, two transactions can each keep it and together break \
             it, without writing the same row. Give the rule one row that every buyer locks \
             first, or use SERIALIZABLE and retry.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE TABLE hall (capacity bigint); INSERT INTO hall VALUES (10);
                 CREATE TABLE types (name text PRIMARY KEY, sold bigint);
                 INSERT INTO types VALUES ('stalls', 6), ('vip', 3)",
        figures: "SELECT max(sold) FILTER (WHERE name = 'stalls') AS stalls,
                         max(sold) FILTER (WHERE name = 'vip') AS vip,
                         (max(capacity) - sum(sold))::bigint AS left
                  FROM types, hall",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const BROKEN: [&str; 2] = ["BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT capacity FROM hall"];
/// At READ COMMITTED, so that the sum is read afresh after the wait for the lock.
const FIXED: [&str; 2] = ["BEGIN", "SELECT capacity FROM hall FOR UPDATE"];

async fn buy(db: Session, [begin, read_hall]: [&str; 2], kind: &str) -> anyhow::Result<()> {
    db.run(begin).await?;
    let capacity = db.number(read_hall).await?;
    let sold = db.number("SELECT sum(sold) FROM types").await?;
    db.pause(Point::Read, &format!("I see {sold} of {capacity} sold")).await?;
    if sold >= capacity {
        return db.give_up("it is sold out").await;
    }
    db.run(&format!("UPDATE types SET sold = sold + 1 WHERE name = '{kind}'")).await?;
    db.pause(Point::Written, "my sale is written, and nobody can see it yet").await?;
    db.commit("I have a ticket").await
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    let opening = sandbox.variant.choose(BROKEN, FIXED);
    sandbox.note("the hall holds 10: A wants a place in the stalls, and B a VIP ticket").await?;
    let a = sandbox.enter("A", |db| buy(db, opening, "stalls")).await?;
    let b = sandbox.enter("B", |db| buy(db, opening, "vip")).await?;
    sandbox.steps(&[a, b, a, b]).await?;
    sandbox.finish(&[a, b]).await?;

    let sold = sandbox.figure("stalls").await? + sandbox.figure("vip").await?;
    Ok(Finding {
        violated: sandbox.figure("left").await? < 0,
        evidence: format!("Postgres has {sold} tickets sold for a hall of 10."),
        damage: sandbox.last_step(b, Point::Committed),
        cause: sandbox.last_step(b, Point::Read),
    })
}
