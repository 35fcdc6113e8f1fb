//! One game: its moves, and the board that they lead to.

use askama::Template;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::story;
use crate::{
    lab::{
        moment::Moment,
        stage::{Actor, Stage},
        web::{draw::Timeline, fleet::Instance, trouble::cause},
    },
    strategy::{Point, Safety, Strategy},
};

pub const MAX_MOVES: usize = 100;
const BUYERS: [&str; 2] = ["A", "B"];
/// In place of the holder, where the lock's server could not be asked.
const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Deserialize)]
pub enum Buyer {
    A,
    B,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    Step(Buyer),
    EndLease(Buyer),
}

impl Move {
    /// How a move is written in a link.
    fn letter(self) -> char {
        match self {
            Self::Step(buyer) => ['A', 'B'][buyer as usize],
            Self::EndLease(buyer) => ['a', 'b'][buyer as usize],
        }
    }

    pub fn from_letter(letter: char) -> Option<Self> {
        let all = [Buyer::A, Buyer::B].map(|buyer| [Self::Step(buyer), Self::EndLease(buyer)]);
        all.into_iter().flatten().find(|one| one.letter() == letter)
    }
}

pub struct Game {
    id: Uuid,
    strategy: &'static Strategy,
    /// The number of each buyer's instance.
    homes: [usize; 2],
    stage: Stage,
    now: Moment,
    /// Those that had an effect.
    moves: String,
    /// Counts all, so a page can tell that it has missed an answer.
    pub turn: usize,
    /// The line at which a lease was ended, and whose it was.
    lapses: Vec<(usize, &'static str)>,
    trouble: Option<String>,
    /// The record can no longer be trusted to be whole, so no move is added to it.
    is_halted: bool,
}

impl Game {
    pub async fn start(
        id: Uuid,
        strategy: &'static Strategy,
        event: &str,
        homes: &[Instance; 2],
    ) -> anyhow::Result<Self> {
        let mut stage = Stage::new(&homes[0].api, event, 1, strategy.name, strategy.lock).await?;
        let set_up = async {
            for (buyer, home) in BUYERS.into_iter().zip(homes) {
                stage.enter(buyer, &home.api, strategy.name, None).await?;
            }
            stage.observe().await
        };
        let now = match set_up.await {
            Ok(now) => now,
            Err(error) => {
                stage.clear().await;
                return Err(error);
            }
        };
        let (moves, turn, lapses, trouble, is_halted) = Default::default();
        let homes = homes.each_ref().map(|home| home.number);
        Ok(Self { id, strategy, homes, stage, now, moves, turn, lapses, trouble, is_halted })
    }

    pub async fn end(mut self) {
        self.stage.clear().await;
    }

    pub async fn play(&mut self, chosen: Move) {
        if self.is_halted {
            return;
        }
        let lines = self.stage.moments.len();
        self.turn += 1;
        self.trouble = None;
        if let Err(error) = self.make(chosen).await {
            self.recover(&cause(&error)).await;
        }
        if let Some(last) = self.stage.moments[lines..].last() {
            self.now = last.clone();
            self.moves.push(chosen.letter());
        }
        self.stage.mark_oversell();
        if self.moves.len() >= MAX_MOVES {
            self.halt(format!("A game has at most {MAX_MOVES} moves."));
        }
    }

    async fn make(&mut self, chosen: Move) -> anyhow::Result<()> {
        match chosen {
            Move::Step(buyer) => drop(self.stage.step(buyer as usize).await?),
            Move::EndLease(buyer) => {
                if self.stage.end_lease(buyer as usize).await? {
                    self.lapses.push((self.stage.moments.len() - 1, BUYERS[buyer as usize]));
                }
            }
        }
        // Postgres wakes its own waiter when the lock comes free, whatever the learner wants.
        self.stage.follow_postgres_waiters().await
    }

    /// A step is written down with the lock's holder. If only that could not be read, the step
    /// has been taken, and belongs in the record all the same.
    async fn recover(&mut self, cause: &str) {
        let Stage { actors, moments, observer, event, .. } = &self.stage;
        let is_unwritten = |actor: &&Actor| {
            let last = moments.iter().rfind(|line| line.actor.as_ref() == Some(&actor.name));
            last.and_then(|line| line.point).unwrap_or(Point::Arrived) != actor.point()
        };
        let (actor, event) = (actors.iter().find(is_unwritten), observer.event(event.id).await);
        let (Some(actor), Ok(event)) = (actor, event) else {
            return self.halt(format!("That move may or may not have been made: {cause}."));
        };
        let (step, waiters) = (actor.state.step.clone(), actors.iter());
        let waiters = waiters.filter(|actor| actor.point() == Point::Blocked);
        let line = Moment {
            holders: vec![UNKNOWN.into()],
            waiters: waiters.map(|actor| actor.name.clone()).collect(),
            ..self.stage.showing(&event).of_step(actor.name.clone(), step)
        };
        self.stage.moments.push(line);
        self.trouble = Some(format!("The step was taken. Who holds the lock is unknown: {cause}."));
    }

    fn halt(&mut self, why: String) {
        (self.is_halted, self.trouble) = (true, Some(format!("{why} Start again.")));
    }

    fn is_over(&self) -> bool {
        self.stage.actors.iter().all(|actor| actor.point() == Point::Answered)
    }

    /// What is left to try, after a game that did not oversell.
    fn hint(&self) -> &'static str {
        match (self.strategy.safety, self.homes[0] == self.homes[1]) {
            (Safety::Safe, _) => "This strategy promises that no order of steps oversells.",
            (Safety::OneInstance, true) => "Both were on one instance. Try two.",
            (Safety::WithinLease, _) => "It can be beaten: let a lease run out at a bad moment.",
            _ => "It can be beaten: try another order.",
        }
    }

    pub fn view(&self) -> askama::Result<Value> {
        let Stage { actors, moments, event, .. } = &self.stage;
        let board = Board {
            strategy: self.strategy,
            event: &event.name,
            buyers: actors.iter().zip(self.homes).collect(),
            now: &self.now,
            timeline: Timeline::new(&BUYERS, moments),
        };
        let challenge = Challenge {
            sold: self.now.sold,
            is_over: self.is_over(),
            story: story::tell(&self.stage, &self.lapses),
            hint: self.hint(),
        };
        let buttons = |actor: &Actor| {
            json!({
                "name": actor.name,
                "is_done": actor.point() == Point::Answered,
                "waits": actor.point() == Point::Blocked,
                "has_lease": self.now.holders.contains(&actor.name),
            })
        };
        Ok(json!({
            "id": self.id,
            "turn": self.turn,
            "moves": self.moves,
            "html": board.render()?,
            "challenge": challenge.render()?,
            "buyers": actors.iter().map(buttons).collect::<Vec<_>>(),
            "has_leases": self.strategy.lock.is_some(),
            "can_go_on": !self.is_halted && !self.is_over(),
            "trouble": self.trouble,
        }))
    }
}

#[derive(Template)]
#[template(path = "board.html")]
struct Board<'a> {
    strategy: &'static Strategy,
    event: &'a str,
    buyers: Vec<(&'a Actor, usize)>,
    now: &'a Moment,
    timeline: Timeline<'a>,
}

#[derive(Template)]
#[template(path = "challenge.html")]
struct Challenge {
    sold: i64,
    is_over: bool,
    story: String,
    hint: &'static str,
}
