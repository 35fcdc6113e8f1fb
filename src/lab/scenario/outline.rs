//! What a scenario's file declares.

use futures_util::future::BoxFuture;

use super::{
    invariant::Finding,
    play::Play,
    sandbox::Sandbox,
    variant::{Seller, Variant},
};
use crate::{
    lab::{cluster::Plan, moment::Moment},
    shop::Server,
};

pub struct Scenario {
    pub name: &'static str,
    pub broken: &'static str,
    pub fixed_by: &'static str,
    /// The one promise that the broken variant breaks and the fixed one keeps.
    pub invariant: &'static str,
    pub lesson: &'static str,
    pub needs: &'static [Server],
    pub(super) story: Story,
}

/// A verdict, and the timeline that led to it.
pub type Played = (Finding, Vec<Moment>);

type Told<'a, T = Finding> = BoxFuture<'a, anyhow::Result<T>>;

pub enum Story {
    /// Stepped buyers of one event, inside real instances.
    Sale { tickets: u32, broken: Seller, fixed: Seller, tell: fn(&mut Play) -> Told<'_> },
    /// Sessions of plain SQL, on tables of their own.
    Sql {
        /// Creates and fills them.
        tables: &'static str,
        /// Gives one row: the numbers to show beside each step.
        figures: &'static str,
        tell: fn(&mut Sandbox) -> Told<'_>,
    },
    /// It harms Postgres itself, so it starts all that it needs.
    OwnServers(fn(&Plan, Variant) -> Told<'_, Played>),
}
