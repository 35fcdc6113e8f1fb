//! Every instance has the same schedule: at noon, put ten more tickets on sale. B's timer fires a
//! moment after A has finished.

use chrono::{DateTime, TimeDelta, Utc};

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    play::Play,
    variant::Seller,
};
use crate::{
    lab::moment::Figure,
    shop::{LEASE, LockKind::Postgres},
    store::events,
    strategy::{Attempt, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "duplicate-job",
    broken: "A late instance runs the tick again after the unlock",
    fixed_by: "claiming the tick",
    invariant: invariant::RUNS_ONCE,
    lesson: "A lock says that nobody is running the job now, and not that nobody has run it. \
             Record the scheduled instant in the database, and let only the first to claim it run.",
    needs: &[],
    story: Story::Sale {
        tickets: 0,
        broken: Seller::Lab(Some(Postgres), |sale| Box::pin(job(sale, Check::LockOnly))),
        fixed: Seller::Lab(Some(Postgres), |sale| Box::pin(job(sale, Check::ClaimTick))),
        tell: |play| Box::pin(story(play)),
    },
};

const TICKETS_PER_RUN: i64 = 10;

#[derive(PartialEq)]
enum Check {
    LockOnly,
    ClaimTick,
}

async fn job(sale: &Sale, check: Check) -> Attempt {
    let guard = sale.lock(Postgres, LEASE).await?;
    let (event, mut db) = (sale.request.event_id, sale.connect().await?);
    let mut is_mine = true;
    if check == Check::ClaimTick {
        let claim =
            "UPDATE jobs SET last_tick = $2 WHERE name = $1 AND last_tick < $2 RETURNING true";
        is_mine = db.write(claim, &[&event.to_string(), &noon()]).await? == 1;
        let belief = if is_mine { "this tick is mine" } else { "this tick has been run already" };
        sale.pause(Point::Checked, belief).await;
    }
    if is_mine {
        let add =
            "UPDATE events SET capacity = capacity + $2, remaining = remaining + $2 WHERE id = $1";
        db.write(add, &[&event, &TICKETS_PER_RUN]).await?;
        sale.pause(Point::Committed, "I have run the job").await;
    }
    sale.unlock(guard).await;
    std::future::pending().await // a job has no buyer to answer
}

fn noon() -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::hours(12)
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let event_id = play.stage.event.id;
    let schedule = "INSERT INTO jobs (name, last_tick) VALUES ($1::text, 'epoch')";
    play.postgres.get().await?.write(schedule, &[&event_id]).await?;

    play.stage.figures = |event| {
        let runs = event.capacity / TICKETS_PER_RUN;
        vec![Figure::new("tickets", event.capacity), Figure::new("runs", runs)]
    };
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.note("A's timer fires for the 12:00 tick: put ten tickets on sale").await?;
    play.until(a, Point::Released).await?;
    play.note("B's timer fires for the same tick, a moment late").await?;
    play.until(b, Point::Released).await?;

    let mut db = play.postgres.get().await?;
    db.write("DELETE FROM jobs WHERE name = $1::text", &[&event_id]).await?;
    let capacity = events::get(&mut db, event_id).await?.capacity;
    let evidence = format!("Postgres has {capacity} tickets, and one run adds {TICKETS_PER_RUN}.");
    let finding = invariant::runs_once(play, capacity / TICKETS_PER_RUN, evidence)?;
    // It lets go, and leaves no word that the tick has been run.
    Ok(finding.caused_by(play.last_step(a, Point::Released)))
}
