//! One line of a timeline: a step, and the state after it.

use serde::Serialize;

use crate::{
    domain::Event,
    strategy::{Point, Step},
};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Moment {
    /// A buyer's name, or `None` for something that happens to the servers.
    pub actor: Option<String>,
    pub point: Option<Point>,
    /// The statement in short, or what happened.
    pub action: String,
    pub sql: Option<String>,
    pub belief: String,
    /// The numbers that matter in this timeline. All its lines have the same names.
    pub figures: Vec<Figure>,
    /// The event's committed row. All zero where the story has tables of its own, and no event.
    pub remaining: i64,
    pub sold: i64,
    pub version: i64,
    pub fence: i64,
    /// Who holds the lock. For a distributed lock this is the server's word.
    pub holders: Vec<String>,
    pub waiters: Vec<String>,
    /// This step made the damage possible, and another did it.
    pub cause: bool,
    /// This is the step that broke the invariant.
    pub damage: bool,
}

impl Moment {
    /// The same state, as the line of an actor's step.
    pub fn of_step(self, actor: String, step: Step) -> Self {
        let Step { point, statement: action, sql, belief } = step;
        Self { actor: Some(actor), point: Some(point), action, sql, belief, ..self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    pub name: String,
    pub value: i64,
}

impl Figure {
    pub fn new(name: &str, value: i64) -> Self {
        Self { name: name.into(), value }
    }
}

pub fn stock(event: &Event) -> Vec<Figure> {
    vec![Figure::new("left", event.remaining), Figure::new("sold", event.sold)]
}

pub fn stock_and_fence(event: &Event) -> Vec<Figure> {
    [stock(event), vec![Figure::new("fence", event.fence)]].concat()
}

/// The line at which the actor last reached the point.
pub fn last_step(moments: &[Moment], actor: &str, point: Point) -> Option<usize> {
    moments.iter().rposition(|it| it.actor.as_deref() == Some(actor) && it.point == Some(point))
}

pub fn mark_harm(moments: &mut [Moment], cause: Option<usize>, damage: Option<usize>) {
    for (line, moment) in moments.iter_mut().enumerate() {
        (moment.cause, moment.damage) = (cause == Some(line), damage == Some(line));
    }
}
