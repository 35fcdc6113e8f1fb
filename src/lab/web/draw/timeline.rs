//! Steps in order: a chart with a track for each actor, and the same steps in words.
//!
//! The chart is a row of columns, one for each step, which wraps like text. So its labels keep
//! their size however many steps there are.

use askama::Template;

use crate::{
    lab::{
        moment::Moment,
        scenario::{self, Run, Variant},
    },
    strategy::Point,
};

#[derive(Template)]
#[template(path = "timeline.html", blocks = ["chart", "list"])]
pub struct Timeline<'a> {
    actors: Vec<&'a str>,
    moments: &'a [Moment],
}

impl<'a> Timeline<'a> {
    /// `actors` get a track even before they act.
    pub fn new(actors: &[&'a str], moments: &'a [Moment]) -> Self {
        Self { actors: actors.to_vec(), moments }
    }

    /// The classes of a step, in the chart and in the list.
    fn classes(&self, moment: &Moment) -> String {
        let track = self.actors.iter().position(|name| moment.actor.as_deref() == Some(name));
        let who = track.map_or("servers".into(), |track| format!("actor-{track}"));
        who + if moment.damage {
            " damage"
        } else if moment.cause {
            " cause"
        } else {
            ""
        }
    }

    /// The classes of an actor's track on both sides of a step.
    fn rails(&self, name: &str, step: &usize) -> String {
        let state = |moment: Option<&Moment>| match moment {
            Some(moment) if moment.holders.iter().any(|one| one == name) => "holding",
            Some(moment) if moment.waiters.iter().any(|one| one == name) => "waiting",
            _ => "idle",
        };
        let before = step.checked_sub(1).map(|before| &self.moments[before]);
        format!("was-{} is-{}", state(before), state(self.moments.get(*step)))
    }

    fn is_by(&self, moment: &Moment, name: &str) -> bool {
        moment.actor.as_deref() == Some(name)
    }

    fn label(&self, moment: &Moment) -> &'static str {
        if moment.action == "ROLLBACK" { "rollback" } else { moment.point.map_or("", label) }
    }

    /// The full text, unless the line shows all of it already.
    fn exact_sql(&self, moment: &Moment) -> Option<String> {
        moment.sql.clone().filter(|sql| sql.replace('\n', " ") != moment.action)
    }
}

fn label(point: Point) -> &'static str {
    match point {
        Point::Arrived => "arrive",
        Point::Queued => "queue",
        Point::Blocked => "wait",
        Point::Locked => "lock",
        Point::Checked => "check",
        Point::Read => "read",
        Point::Written => "write",
        Point::Committed => "commit",
        Point::Rejected => "fail",
        Point::Released => "unlock",
        Point::Answered => "answer",
    }
}

/// The runs of one scenario, side by side.
#[derive(Template)]
#[template(path = "comparison.html")]
pub struct Comparison<'a> {
    pub runs: &'a [Run],
}

impl<'a> Comparison<'a> {
    /// What is wrong with the broken variant, or what mends the fixed one.
    fn subtitle(&self, run: &Run) -> &'static str {
        scenario::find(run.name).map_or("", |scenario| match run.variant {
            Variant::Broken => scenario.broken,
            Variant::Fixed => scenario.fixed_by,
        })
    }

    fn timeline(&self, run: &'a Run) -> Timeline<'a> {
        let actors: Vec<&str> = run.actors.iter().map(String::as_str).collect();
        Timeline::new(&actors, &run.steps)
    }
}
