//! A cancels the only ticket of a show, for which W is on the waiting list. B is just passing by.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::Session,
    variant::Variant,
};
use crate::strategy::Point;

pub static SCENARIO: Scenario = Scenario {
    name: "freed-ticket-sniped",
    broken: "A returned ticket is on sale before the waiting list gets it",
    fixed_by: "offering it in the same commit",
    invariant: invariant::NO_QUEUE_JUMPING,
    lesson: "Between the commit that frees a ticket and the one that offers it, the ticket belongs \
             to whoever asks most often. Hand it to the waiting list in the transaction that frees \
             it, so that nobody ever sees it free.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE TABLE stock (remaining bigint); INSERT INTO stock VALUES (0);
                 CREATE TABLE claims (buyer text, status text, place serial);
                 INSERT INTO claims VALUES ('A', 'sold'), ('W', 'waiting')",
        figures: "SELECT (SELECT remaining FROM stock) AS left,
                         count(*) FILTER (WHERE status = 'sold') AS sold,
                         count(*) FILTER (WHERE status = 'held') AS held,
                         count(*) FILTER (WHERE status = 'waiting') AS waiting
                  FROM claims",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const TAKE: &str = "UPDATE stock SET remaining = remaining - 1 WHERE remaining >= 1 RETURNING true";
const OFFER: &str = "UPDATE claims SET status = 'held' WHERE place = \
                     (SELECT min(place) FROM claims WHERE status = 'waiting') RETURNING buyer";

async fn cancel(db: Session, variant: Variant) -> anyhow::Result<()> {
    db.run("BEGIN").await?;
    db.run("UPDATE stock SET remaining = remaining + 1").await?;
    db.run(&format!("DELETE FROM claims WHERE buyer = '{}'", db.name)).await?;
    if variant == Variant::Broken {
        db.commit("my ticket is back, and the waiting list is next").await?;
        db.run("BEGIN").await?;
    } else {
        db.pause(Point::Written, "my ticket is back, and nobody can see that yet").await?;
    }
    if db.run(TAKE).await?.is_empty() {
        return db.give_up("there is nothing left to offer").await;
    }
    let next = db.run(OFFER).await?.concat();
    db.commit(&format!("the ticket is held for {next}")).await
}

async fn buy(db: Session) -> anyhow::Result<()> {
    db.run("BEGIN").await?;
    if db.run(TAKE).await?.is_empty() {
        return db.give_up("it is sold out").await;
    }
    db.run(&format!("INSERT INTO claims VALUES ('{}', 'sold')", db.name)).await?;
    db.commit("I have a ticket").await
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    let variant = sandbox.variant;
    sandbox.note("A has the only ticket and cancels, W waits for it, and B passes by").await?;
    let a = sandbox.enter("A", |db| cancel(db, variant)).await?;
    let b = sandbox.enter("B", buy).await?;
    sandbox.steps(&[a, b]).await?;
    sandbox.finish(&[a, b]).await?;

    let (sold, held) = (sandbox.figure("sold").await?, sandbox.figure("held").await?);
    let waiting = sandbox.figure("waiting").await?;
    Ok(Finding {
        violated: sold > 0 && waiting > 0,
        evidence: format!(
            "Postgres has {sold} sold to a passer-by, {held} held for the waiting list, and \
             {waiting} still waiting."
        ),
        damage: sandbox.last_step(b, Point::Committed),
        cause: sandbox.last_step(a, Point::Committed),
    })
}
