//! What a story in plain SQL is told with: tables of its own, and actors who each have a session.
//!
//! The tables are in a schema that is dropped at the end, and the sessions see no other. Its name is
//! always the same, so the next run also clears what a killed one has left.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;
use tokio_util::task::AbortOnDropHandle;

use super::{play::LONGEST_WAIT, session::Session, variant::Variant};
use crate::{
    lab::moment::{Figure, Moment, last_step},
    store::connect,
    strategy::{Point, Progress, Step, Stepper},
};

pub struct Sandbox {
    pub variant: Variant,
    url: String,
    schema: String,
    /// The lab's own session, which sees only what is committed.
    observer: Client,
    figures: &'static str,
    actors: Vec<Actor>,
    moments: Vec<Moment>,
}

struct Actor {
    name: &'static str,
    pid: i32,
    stepper: Arc<Stepper>,
    /// `None` once its code has run to the end.
    task: Option<AbortOnDropHandle<anyhow::Result<()>>>,
    /// The step in which Postgres keeps it waiting.
    wait: Option<Step>,
    /// Its open transaction has locked or written a row.
    holds_a_lock: bool,
}

impl Sandbox {
    pub async fn open(
        url: &str,
        variant: Variant,
        tables: &str,
        figures: &'static str,
    ) -> anyhow::Result<Self> {
        let (schema, observer) = (format!("boxoffice_scenario_{variant}"), connect(url).await?);
        // Runs that would share the name take turns.
        observer.batch_execute(&format!("SELECT pg_advisory_lock(hashtext('{schema}'))")).await?;
        let create = format!(
            "DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema};
             SET search_path = {schema}; {tables}"
        );
        observer.batch_execute(&create).await?;
        let (actors, moments) = (Vec::new(), Vec::new());
        Ok(Self { variant, url: url.into(), schema, observer, figures, actors, moments })
    }

    /// Ends the sessions, drops the tables, and gives the timeline.
    pub async fn close(mut self) -> anyhow::Result<Vec<Moment>> {
        self.actors.clear();
        self.observer.batch_execute(&format!("DROP SCHEMA {} CASCADE", self.schema)).await?;
        Ok(self.moments)
    }

    /// Starts an actor, paused before its first statement.
    pub async fn enter<F>(
        &mut self,
        name: &'static str,
        code: impl FnOnce(Session) -> F,
    ) -> anyhow::Result<usize>
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let (client, stepper) = (connect(&self.url).await?, Arc::new(Stepper::new(None)));
        // A deadlock's victim is whoever looks for one first. That is never to be the first actor.
        let looks_after = if self.actors.is_empty() { "1h" } else { "100ms" };
        let settings =
            format!("SET search_path = {}; SET deadlock_timeout = '{looks_after}'", self.schema);
        client.batch_execute(&settings).await?;
        let pid = client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get(0)?;

        let (code, start) = (code(Session::new(name, client, stepper.clone())), stepper.clone());
        let task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            start.pause(Point::Arrived, "").await;
            code.await
        })));
        self.actors.push(Actor { name, pid, stepper, task, wait: None, holds_a_lock: false });
        let actor = self.actors.len() - 1;
        self.settled(actor).await?;
        Ok(actor)
    }

    /// Gives each actor in turn one step. One that waits, or has finished, misses its turn.
    pub async fn steps(&mut self, actors: &[usize]) -> anyhow::Result<()> {
        for &actor in actors {
            if self.can_move(actor) {
                self.actors[actor].stepper.resume();
                self.record(actor).await?;
            }
            // Postgres wakes its own waiters.
            for waiter in 0..self.actors.len() {
                if self.actors[waiter].wait.is_some() {
                    self.record(waiter).await?;
                }
            }
        }
        Ok(())
    }

    /// Lets each actor in turn go as far as it can.
    pub async fn finish(&mut self, actors: &[usize]) -> anyhow::Result<()> {
        for &actor in actors {
            while self.can_move(actor) {
                self.steps(&[actor]).await?;
            }
        }
        Ok(())
    }

    pub async fn note(&mut self, what: &str) -> anyhow::Result<()> {
        let moment = Moment { action: what.into(), ..self.observe().await? };
        self.moments.push(moment);
        Ok(())
    }

    /// Changes the tables, in a line of the timeline.
    pub async fn alter(&mut self, sql: &str) -> anyhow::Result<()> {
        self.observer.batch_execute(sql).await?;
        self.note(sql).await
    }

    /// One of the scenario's figures, as it is committed now.
    pub async fn figure(&self, name: &str) -> anyhow::Result<i64> {
        Ok(self.observer.query_typed_one(self.figures, &[]).await?.try_get(name)?)
    }

    /// The line at which the actor last reached the point.
    pub fn last_step(&self, actor: usize, point: Point) -> Option<usize> {
        last_step(&self.moments, self.actors[actor].name, point)
    }

    pub fn last_line(&self) -> Option<usize> {
        self.moments.len().checked_sub(1)
    }

    fn can_move(&self, actor: usize) -> bool {
        self.actors[actor].task.is_some() && self.actors[actor].wait.is_none()
    }

    /// Adds the line of the step that the actor is in, unless it is still in the same wait.
    async fn record(&mut self, index: usize) -> anyhow::Result<()> {
        let Some(mut step) = self.settled(index).await? else { return Ok(()) };
        let actor = &mut self.actors[index];
        if step.point == Point::Blocked {
            if actor.wait.replace(step.clone()).is_some() {
                return Ok(());
            }
        } else {
            if let Some(wait) = actor.wait.take() {
                step = step.after_waiting_at(&wait);
            }
            let ask = format!(
                "SELECT backend_xid IS NOT NULL FROM pg_stat_activity WHERE pid = {}",
                actor.pid
            );
            actor.holds_a_lock = self.observer.query_typed_one(&ask, &[]).await?.try_get(0)?;
        }
        let name = actor.name.to_owned();
        let moment = self.observe().await?.of_step(name, step);
        self.moments.push(moment);
        Ok(())
    }

    /// Waits until the actor pauses, or Postgres says that it is blocked. `None` if it has finished.
    async fn settled(&mut self, index: usize) -> anyhow::Result<Option<Step>> {
        let (name, stepper) = (self.actors[index].name, self.actors[index].stepper.clone());
        let watch = async {
            loop {
                if let Some(task) = self.actors[index].task.take_if(|task| task.is_finished()) {
                    return task.await?.map(|()| None);
                }
                let progress = stepper.progress.borrow().clone();
                if let Progress::Paused(step) = progress {
                    return Ok(Some(step));
                }
                if let Some(holder) = self.blocker(index).await? {
                    let belief = format!("Postgres makes me wait for {holder}");
                    return Ok(Some(stepper.step(Point::Blocked, belief)));
                }
                sleep(Duration::from_millis(1)).await;
            }
        };
        timeout(LONGEST_WAIT, watch).await.with_context(|| format!("{name}'s step has no end"))?
    }

    /// One that waits itself does not count: that is a deadlock, which Postgres is about to end.
    async fn blocker(&self, index: usize) -> anyhow::Result<Option<&'static str>> {
        let ask = format!("SELECT pg_blocking_pids({})", self.actors[index].pid);
        let pids: Vec<i32> = self.observer.query_typed_one(&ask, &[]).await?.try_get(0)?;
        let blocks = |actor: &&Actor| pids.contains(&actor.pid) && actor.wait.is_none();
        Ok(self.actors.iter().find(blocks).map(|actor| actor.name))
    }

    async fn observe(&self) -> anyhow::Result<Moment> {
        let row = self.observer.query_typed_one(self.figures, &[]).await?;
        let names = row.columns().iter().map(|column| column.name());
        let figures = names.map(|name| anyhow::Ok(Figure::new(name, row.try_get(name)?)));
        let who = |wanted: fn(&&Actor) -> bool| -> Vec<String> {
            self.actors.iter().filter(wanted).map(|actor| actor.name.into()).collect()
        };
        Ok(Moment {
            figures: figures.collect::<anyhow::Result<_>>()?,
            holders: who(|actor| actor.holds_a_lock),
            waiters: who(|actor| actor.wait.is_some()),
            ..Moment::default()
        })
    }
}
