//! C sends a mail for each sale, and remembers the highest number that it has seen. A gets its
//! number before B does, and commits after.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::Session,
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "feed-gap",
    broken: "A cursor on a sequence skips a late commit",
    fixed_by: "numbering under the row's lock",
    invariant: invariant::NOTHING_MISSED,
    lesson: "A sequence numbers transactions in the order in which they ask, and not in which they \
             commit, so a reader can pass a number that is still to appear. Take the number from a \
             row that stays locked until the commit, and the two orders are the same.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE SEQUENCE numbers;
                 CREATE TABLE show (version bigint); INSERT INTO show VALUES (0);
                 CREATE TABLE sales (id bigint PRIMARY KEY, buyer text);
                 CREATE TABLE mails (sale bigint PRIMARY KEY)",
        figures: "SELECT (SELECT count(*) FROM sales) AS sales, count(*) AS mails,
                         coalesce(max(sale), 0) AS cursor
                  FROM mails",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const BROKEN: &str = "SELECT nextval('numbers')";
const FIXED: &str = "UPDATE show SET version = version + 1 RETURNING version";

async fn buy(db: Session, next_number: &str) -> anyhow::Result<()> {
    db.run("BEGIN").await?;
    let id = db.number(next_number).await?;
    db.run(&format!("INSERT INTO sales VALUES ({id}, '{}')", db.name)).await?;
    db.pause(Point::Written, &format!("my sale is number {id}")).await?;
    db.commit(&format!("sale {id} is there for all to see")).await
}

async fn follow(db: Session) -> anyhow::Result<()> {
    let mut cursor = "0".to_owned();
    loop {
        let new = db.run(&format!("SELECT id FROM sales WHERE id > {cursor} ORDER BY id")).await?;
        for id in &new {
            db.run(&format!("INSERT INTO mails VALUES ({id})")).await?;
            cursor.clone_from(id);
        }
        let belief = match new.is_empty() {
            true => "nothing is new".into(),
            false => format!("I have seen all up to {cursor}"),
        };
        db.pause(Point::Read, &belief).await?;
    }
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    let next_number = sandbox.variant.choose(BROKEN, FIXED);
    sandbox.note("A and B buy, and C sends a mail for each new sale").await?;
    let a = sandbox.enter("A", |db| buy(db, next_number)).await?;
    let b = sandbox.enter("B", |db| buy(db, next_number)).await?;
    let c = sandbox.enter("C", follow).await?;
    sandbox.steps(&[a, b, b, c]).await?;
    let first_look = sandbox.last_line();
    sandbox.finish(&[a, b]).await?;
    sandbox.steps(&[c]).await?;

    let (sales, mails) = (sandbox.figure("sales").await?, sandbox.figure("mails").await?);
    Ok(Finding {
        violated: mails < sales,
        evidence: format!("C has caught up, and Postgres has a mail for {mails} of {sales} sales."),
        damage: first_look,
        cause: sandbox.last_step(b, Point::Committed),
    })
}
