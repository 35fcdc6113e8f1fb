//! Both buyers look for a booking of seat F-7, with FOR UPDATE. There is no row, so nothing is
//! locked.

use tokio_postgres::error::SqlState;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    sandbox::Sandbox,
    session::{Session, message_of},
    variant::Variant,
};
use crate::{lab::words::counted, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "double-booked-seat",
    broken: "FOR UPDATE cannot lock a row that is not there",
    fixed_by: "a unique key",
    invariant: invariant::ONE_OWNER,
    lesson: "A free seat is a row that does not exist, so no row lock can keep it free. Put a \
             unique key on the seat, and treat its violation as the answer that the seat is taken.",
    needs: &[],
    story: Story::Sql {
        tables: "CREATE TABLE bookings (seat text, buyer text)",
        figures: "SELECT count(*) AS owners FROM bookings WHERE seat = 'F-7'",
        tell: |sandbox| Box::pin(story(sandbox)),
    },
};

const FIX: &str = "ALTER TABLE bookings ADD UNIQUE (seat)";

async fn book(db: Session) -> anyhow::Result<()> {
    db.run("BEGIN").await?;
    if !db.run("SELECT buyer FROM bookings WHERE seat = 'F-7' FOR UPDATE").await?.is_empty() {
        return db.give_up("the seat is taken").await;
    }
    db.pause(Point::Read, "no row, so the seat is free").await?;
    if let Err(error) = db.run(&format!("INSERT INTO bookings VALUES ('F-7', '{}')", db.name)).await
    {
        let why = message_of(error, SqlState::UNIQUE_VIOLATION)?;
        return db.give_up(&format!("the seat is taken: {why}")).await;
    }
    db.pause(Point::Written, "my booking is written, and nobody can see it yet").await?;
    db.commit("F-7 is mine").await
}

async fn story(sandbox: &mut Sandbox) -> anyhow::Result<Finding> {
    if sandbox.variant == Variant::Fixed {
        sandbox.alter(FIX).await?;
    }
    let (a, b) = (sandbox.enter("A", book).await?, sandbox.enter("B", book).await?);
    sandbox.steps(&[a, b, a, b]).await?;
    sandbox.finish(&[a, b]).await?;

    let owners = sandbox.figure("owners").await?;
    Ok(Finding {
        violated: owners > 1,
        evidence: format!("Postgres has {} of seat F-7.", counted(owners as usize, "booking")),
        damage: sandbox.last_step(b, Point::Committed),
        cause: sandbox.last_step(b, Point::Read),
    })
}
