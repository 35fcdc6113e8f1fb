//! The five promises that scenarios are about, and how each is checked. The checks ask Postgres
//! and the lock server, and never take a seller's word.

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

pub struct Finding {
    pub violated: bool,
    pub evidence: String,
    /// The line of the timeline that did the damage, if there is any.
    pub step: Option<usize>,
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
        step: play.stage.first_oversell(),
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
        step: play.stage.moments.len().checked_sub(1),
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
        step: play.stage.moments.len().checked_sub(1),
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
        step: last_step_at(play, Point::Blocked),
    })
}

/// `times` is how often Postgres shows the work to have been done.
pub fn runs_once(play: &Play, times: i64, evidence: String) -> anyhow::Result<Finding> {
    let step = last_step_at(play, Point::Committed).context("the work was never done")?;
    Ok(Finding { violated: times != 1, evidence, step: Some(step) })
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
