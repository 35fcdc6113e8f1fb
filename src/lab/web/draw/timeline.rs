//! Steps in order: a chart with a track for each actor, and the same steps in words.

use askama::Template;

use crate::{
    lab::{
        scenario::{self, Run, Variant},
        stage::Moment,
    },
    pause::Point,
};

/// In the chart's units.
const STEP_WIDTH: usize = 54;
const TRACK_HEIGHT: usize = 56;
const LETTER_WIDTH: usize = 9;
/// The track of what happens to the servers, rather than by a buyer's doing.
const SERVERS: &str = "servers";

#[derive(Template)]
#[template(path = "timeline.html")]
pub struct Timeline<'a> {
    tracks: Vec<Track<'a>>,
    marks: Vec<Mark<'a>>,
    /// Where the tracks begin.
    left: usize,
    width: usize,
    /// Where the count of tickets sold is written, under the last track.
    bottom: usize,
}

struct Track<'a> {
    name: &'a str,
    y: usize,
    /// A path along the stretches in which this actor holds the lock, and one where it waits.
    holding: String,
    waiting: String,
}

struct Mark<'a> {
    moment: &'a Moment,
    track: usize,
    x: usize,
    y: usize,
    label: &'static str,
}

impl<'a> Timeline<'a> {
    /// `actors` get a track even before they act. The chart has room for at least `room` steps.
    pub fn new(actors: &[&'a str], moments: &'a [Moment], room: usize) -> Self {
        let actor = |moment: &'a Moment| moment.actor.as_deref().unwrap_or(SERVERS);
        let mut names = actors.to_vec();
        for name in moments.iter().map(actor) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.sort_by_key(|name| *name == SERVERS);

        let left = names.iter().map(|name| name.len()).fold(4, usize::max) * LETTER_WIDTH + 8;
        let x = |step: usize| left + step * STEP_WIDTH + STEP_WIDTH / 2;
        let y = |track: usize| track * TRACK_HEIGHT + 22;
        let track = |(index, name): (usize, &&'a str)| {
            let stretches = |who: fn(&Moment) -> &Vec<String>| -> String {
                let steps = moments.iter().enumerate();
                let steps = steps.filter(|(_, moment)| who(moment).iter().any(|one| one == name));
                let length = |step| STEP_WIDTH / if step + 1 == moments.len() { 2 } else { 1 };
                steps
                    .map(|(step, _)| format!("M{} {}h{}", x(step), y(index), length(step)))
                    .collect()
            };
            let (holding, waiting) = (stretches(|m| &m.holders), stretches(|m| &m.waiters));
            Track { name, y: y(index), holding, waiting }
        };
        let mark = |(step, moment): (usize, &'a Moment)| {
            let track = names.iter().position(|name| *name == actor(moment)).unwrap_or(0);
            Mark { moment, track, x: x(step), y: y(track), label: moment.point.map_or("", label) }
        };
        Self {
            tracks: names.iter().enumerate().map(track).collect(),
            marks: moments.iter().enumerate().map(mark).collect(),
            left,
            width: left + moments.len().max(room) * STEP_WIDTH,
            bottom: y(names.len()) - 4,
        }
    }
}

fn label(point: Point) -> &'static str {
    match point {
        Point::Arrived => "arrive",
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

    /// Both charts get the same scale.
    fn timeline(&self, run: &'a Run) -> Timeline<'a> {
        let longest = self.runs.iter().map(|run| run.steps.len()).max();
        let actors: Vec<&str> = run.actors.iter().map(String::as_str).collect();
        Timeline::new(&actors, &run.steps, longest.unwrap_or(0).max(10))
    }
}
