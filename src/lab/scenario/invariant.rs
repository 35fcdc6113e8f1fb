//! The promises that scenarios are about, and the checks that several of them share. A check asks
//! Postgres and the lock server, and never takes a seller's word.

use anyhow::Context;

use super::play::Play;
use crate::{
    lab::{stage::tickets_ordered, words::counted},
    store::events,
    strategy::Point,
};

pub const NO_OVERSELL: &str = "no oversell";
pub const SUCCESSORS_LOCK_SURVIVES: &str = "the successor's lock survives";
pub const ONE_HOLDER: &str = "one holder at a time";
pub const PROGRESS: &str = "progress";
pub const RUNS_ONCE: &str = "runs once";
pub const NOTHING_LOST: &str = "no confirmed order is lost";
pub const ONE_OWNER: &str = "one owner per seat";
pub const NO_NEEDLESS_REFUSAL: &str = "no needless refusal";
pub const NOTHING_MISSED: &str = "the reader misses nothing";
pub const NO_QUEUE_JUMPING: &str = "nobody jumps the queue";

/// A promise, with what it means.
pub fn explained(invariant: &str) -> String {
    let meaning = match invariant {
        NO_OVERSELL => "the orders never have more tickets than exist",
        PROGRESS => "while a ticket is left, some buyer gets to buy it",
        RUNS_ONCE => "work that is asked for once is done once",
        ONE_HOLDER => "nobody gets the lock while another still works under it",
        SUCCESSORS_LOCK_SURVIVES => "a former holder cannot free the next holder's lock",
        NOTHING_LOST => "whoever was told of a ticket still has it after a failover",
        ONE_OWNER => "no seat is booked twice",
        NO_NEEDLESS_REFUSAL => "nobody is turned away from tickets that then stay unsold",
        NOTHING_MISSED => "whoever follows the feed sees every sale",
        NO_QUEUE_JUMPING => "a ticket that comes free goes to whoever has waited for it",
        _ => return invariant.into(),
    };
    format!("{invariant}: {meaning}")
}

pub struct Finding {
    pub violated: bool,
    pub evidence: String,
    /// The line of the timeline that did the damage, if there is any.
    pub damage: Option<usize>,
    /// The earlier line that made it possible.
    pub cause: Option<usize>,
}

impl Finding {
    pub fn caused_by(self, cause: Option<usize>) -> Self {
        Self { cause, ..self }
    }
}

pub async fn no_oversell(play: &Play) -> anyhow::Result<Finding> {
    let ordered = ordered(play).await?;
    let event = events::get(&mut play.postgres.get().await?, play.stage.event.id).await?;
    Ok(Finding {
        violated: ordered > event.capacity,
        evidence: format!(
            "Postgres has {} for {}, and the stock counter says {}.",
            counted(ordered as usize, "order"),
            counted(event.capacity as usize, "ticket"),
            event.remaining
        ),
        damage: play.stage.first_oversell(),
        cause: None,
    })
}

/// Ask right after the former holder's release.
pub async fn successors_lock_survives(play: &Play, successor: usize) -> anyhow::Result<Finding> {
    let holder = play.holder().await?;
    Ok(Finding {
        violated: holder != Some(successor),
        evidence: format!(
            "After the late release, with {} still at work, {}.",
            play.name(successor),
            who_holds(play, holder)
        ),
        damage: play.last_line(),
        cause: None,
    })
}

/// Ask right after another actor's attempt, while `first` is between its read and its write.
pub async fn one_holder(play: &Play, first: usize) -> anyhow::Result<Finding> {
    let holder = play.holder().await?;
    Ok(Finding {
        violated: holder.is_some_and(|holder| holder != first),
        evidence: format!(
            "With {} between its read and its write, {}.",
            play.name(first),
            who_holds(play, holder)
        ),
        damage: play.last_line(),
        cause: None,
    })
}

/// Ask when every living actor has gone as far as it can.
pub async fn progress(play: &Play) -> anyhow::Result<Finding> {
    let (ordered, holder) = (ordered(play).await?, play.holder().await?);
    Ok(Finding {
        violated: ordered == 0 && holder.is_some(),
        evidence: format!(
            "Postgres has {}, and {}.",
            counted(ordered as usize, "order"),
            who_holds(play, holder)
        ),
        damage: last_step_at(play, Point::Blocked),
        cause: None,
    })
}

/// `times` is how often Postgres shows the work to have been done.
pub fn runs_once(play: &Play, times: i64, evidence: String) -> anyhow::Result<Finding> {
    let step = last_step_at(play, Point::Committed).context("the work was never done")?;
    Ok(Finding { violated: times != 1, evidence, damage: Some(step), cause: None })
}

pub async fn ordered(play: &Play) -> anyhow::Result<i64> {
    tickets_ordered(&play.postgres, play.stage.event.id).await
}

fn who_holds(play: &Play, holder: Option<usize>) -> String {
    let name = holder.map_or("nobody", |holder| play.name(holder));
    format!("the lock server says that {name} holds the lock")
}

fn last_step_at(play: &Play, point: Point) -> Option<usize> {
    play.stage.moments.iter().rposition(|moment| moment.point == Some(point))
}
