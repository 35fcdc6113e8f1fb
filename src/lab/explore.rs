//! Runs every ordering of two buyers' steps for the last ticket, on the real database.
//!
//! The orderings form a tree: wherever both buyers can move, it forks. A database cannot be wound
//! back, so each ordering starts on a new event, repeats the moves up to a fork that is still
//! open, and takes the other branch. It notes the forks that it passes on the way to its end.

use anyhow::{bail, ensure};
use serde::Serialize;

use super::{
    api::Api,
    cluster::Cluster,
    moment::Moment,
    stage::{LONG_LEASE, MAX_STEPS, Stage, tickets_ordered},
};
use crate::{
    store::{Patience, Pool},
    strategy::Point,
    strategy::Strategy,
};

const BUYERS: [&str; 2] = ["A", "B"];

#[derive(Debug, Serialize)]
pub struct Exploration {
    pub strategy: &'static str,
    pub instances: usize,
    pub orderings: usize,
    /// The orderings in which both buyers got the ticket.
    pub oversold: usize,
    /// Those in which neither did.
    pub unsold: usize,
    /// Those that were stopped because a buyer kept retrying.
    pub cut_short: usize,
    pub covers: String,
    /// The steps of the shortest ordering that oversells.
    pub shortest: Option<Vec<Moment>>,
}

/// A buyer, and the point that its step took it to.
type Move = (usize, Point);

/// The start of an ordering: moves that were made before, and then a buyer who was passed over.
#[derive(Default)]
struct Branch {
    moves: Vec<Move>,
    next: Option<usize>,
}

/// A and B use the cluster's first and last instance. Start those with `--no-jobs`: a job that
/// fills `redis-gate`'s counter would be a third actor, and the same moves could not be repeated.
pub async fn explore(cluster: &Cluster, strategy: &Strategy) -> anyhow::Result<Exploration> {
    let instances = cluster.apis()?;
    ensure!(!instances.is_empty(), "there is no instance to explore on");
    let postgres = Pool::new(&cluster.postgres.url, 1, Patience::Long)?;
    let mut found = Exploration {
        strategy: strategy.name,
        instances: instances.len().min(BUYERS.len()),
        orderings: 0,
        oversold: 0,
        unsold: 0,
        cut_short: 0,
        covers: format!(
            "every ordering of the pause points of two buyers who want the last ticket, with \
             retries bounded ({MAX_STEPS} steps a buyer), and no faults: no crash, no lost \
             message, no lease that runs out"
        ),
        shortest: None,
    };

    let (mut open, mut shortest) = (vec![Branch::default()], None::<Vec<Move>>);
    let start = |with_timeline| Race::start(&instances, strategy, with_timeline);
    let mut next = start(false).await?;
    while let Some(branch) = open.pop() {
        // The next event and its buyers are set up meanwhile. They take no step until their turn.
        let mut race = next;
        let finished;
        (finished, next) = tokio::try_join!(race.run(branch, &mut open), start(false))?;
        let ordered = tickets_ordered(&postgres, race.stage.event.id);
        let (ordered, ()) = tokio::join!(ordered, race.stage.clear());

        found.orderings += 1;
        found.cut_short += usize::from(!finished);
        match ordered? {
            0 => found.unsold += usize::from(finished),
            1 => {}
            _ => {
                found.oversold += 1;
                if shortest.as_ref().is_none_or(|moves| race.moves.len() < moves.len()) {
                    shortest = Some(race.moves);
                }
            }
        }
    }

    next.stage.clear().await;

    if let Some(moves) = shortest {
        let mut race = start(true).await?;
        race.repeat(&moves).await?;
        race.stage.clear().await;
        race.stage.mark_oversell();
        found.shortest = Some(race.stage.moments);
    }
    Ok(found)
}

/// One ordering, as it is run.
struct Race {
    stage: Stage,
    moves: Vec<Move>,
    /// A timeline costs further requests for each step, so only one ordering gets it.
    with_timeline: bool,
}

impl Race {
    async fn start(
        instances: &[Api],
        strategy: &Strategy,
        with_timeline: bool,
    ) -> anyhow::Result<Self> {
        let mut stage =
            Stage::new(&instances[0], "The last ticket", 1, strategy.name, strategy.lock).await?;
        for (name, instance) in BUYERS.into_iter().zip([0, instances.len() - 1]) {
            stage.enter(name, &instances[instance], strategy.name, Some(LONG_LEASE)).await?;
        }
        Ok(Self { stage, moves: Vec::new(), with_timeline })
    }

    async fn repeat(&mut self, moves: &[Move]) -> anyhow::Result<()> {
        for &(buyer, _) in moves {
            self.try_move(buyer).await?;
        }
        ensure!(self.moves == moves, "the same moves gave {moves:?}, and then {:?}", self.moves);
        Ok(())
    }

    /// Follows the branch to an end, and adds those that it does not take to `open`.
    /// False if it was cut short.
    async fn run(&mut self, branch: Branch, open: &mut Vec<Branch>) -> anyhow::Result<bool> {
        self.repeat(&branch.moves).await?;
        if let Some(buyer) = branch.next {
            self.try_move(buyer).await?;
        }
        while self.stage.actors.iter().any(|buyer| buyer.point() != Point::Answered) {
            if (0..BUYERS.len()).any(|buyer| self.steps_of(buyer) > MAX_STEPS) {
                return Ok(false);
            }
            // Only trying shows whether a blocked buyer can move, so it is tried first.
            let (first, second) =
                if self.stage.actors[1].point() == Point::Blocked { (1, 0) } else { (0, 1) };
            let fork = self
                .may_move(second)
                .then(|| Branch { moves: self.moves.clone(), next: Some(second) });
            if self.try_move(first).await? {
                open.extend(fork);
            } else if !self.try_move(second).await? {
                bail!("neither buyer can move after {:?}", self.moves);
            }
        }
        Ok(true)
    }

    /// False, with nothing changed, if the buyer has its answer or is still blocked.
    async fn try_move(&mut self, buyer: usize) -> anyhow::Result<bool> {
        if !self.may_move(buyer) {
            return Ok(false);
        }
        let was_blocked = self.stage.actors[buyer].point() == Point::Blocked;
        let point = self.step(buyer).await?;
        if was_blocked && point == Point::Blocked {
            return Ok(false);
        }
        self.moves.push((buyer, point));
        // Postgres wakes its own waiters. That is no choice of ours, so it is no move.
        if self.stage.actors[1 - buyer].state.waits_in_postgres {
            self.step(1 - buyer).await?;
        }
        Ok(true)
    }

    async fn step(&mut self, buyer: usize) -> anyhow::Result<Point> {
        match self.with_timeline {
            true => self.stage.step(buyer).await,
            false => self.stage.step_unrecorded(buyer).await,
        }
    }

    fn may_move(&self, buyer: usize) -> bool {
        let buyer = &self.stage.actors[buyer];
        buyer.point() != Point::Answered && !buyer.state.waits_in_postgres
    }

    fn steps_of(&self, buyer: usize) -> usize {
        self.moves.iter().filter(|(mover, _)| *mover == buyer).count()
    }
}
