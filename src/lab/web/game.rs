//! The Step view: two buyers want the last ticket, and the learner decides who moves next.

use std::{collections::HashMap, sync::Arc, time::Duration};

use askama::Template;
use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};
use uuid::Uuid;

use super::{Shared, draw::Timeline, failed};
use crate::{
    domain::Text,
    http::{Body, Problem},
    lab::stage::{Actor, Moment, Stage},
    pause::Point,
    strategy::{Safety, Strategy},
};

const BUYERS: [&str; 2] = ["A", "B"];
/// An open page asks after its game every two seconds. After this long without, it is ended.
const SILENCE: Duration = Duration::from_secs(15);
/// As long as an instance keeps a stepped buyer.
const LIFETIME: Duration = Duration::from_secs(600);
/// A stepped buyer keeps a Postgres connection, and an instance has eight for them.
const GAMES_PER_INSTANCE: usize = 3;
const MAX_STEPS: usize = 100;

#[derive(Default)]
pub struct Games(Mutex<HashMap<String, Arc<Game>>>);

struct Game {
    strategy: &'static Strategy,
    /// No two games have the same, which spreads their buyers evenly over the instances.
    slot: usize,
    /// The number of each buyer's instance, from 0.
    homes: [usize; 2],
    stage: tokio::sync::Mutex<Stage>,
    heard: Notify,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewGame {
    strategy: String,
    event: Text,
    #[serde(default)]
    one_instance: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    Step(String),
    EndLease(String),
}

impl Games {
    fn find(&self, id: &str) -> Result<Arc<Game>, Problem> {
        let game = self.0.lock().get(id).cloned();
        let game = game.ok_or_else(|| Problem::not_found("this game has ended; start again"))?;
        game.heard.notify_one();
        Ok(game)
    }

    /// Releases all that its buyers hold.
    async fn end(&self, id: &str) {
        let game = self.0.lock().remove(id);
        if let Some(game) = game {
            game.stage.lock().await.clear().await;
        }
    }

    pub async fn end_all(&self) {
        let ids: Vec<String> = self.0.lock().keys().cloned().collect();
        join_all(ids.iter().map(|id| self.end(id))).await;
    }
}

pub async fn start(
    State(site): State<Shared>,
    Body(new): Body<NewGame>,
) -> Result<Json<Value>, Problem> {
    let (strategy, instances) = (site.strategy("strategy", &new.strategy)?, site.fleet.instances());
    let name = new.event.into_inner();
    let stage = Stage::new(&instances[0], &name, 1, strategy.lock).await.map_err(failed)?;
    let id = Uuid::new_v4().to_string();
    let game = {
        let (mut games, most) = (site.games.0.lock(), GAMES_PER_INSTANCE * instances.len());
        let slot = (0..most).find(|slot| games.values().all(|game| game.slot != *slot));
        let slot = slot.ok_or_else(|| {
            let cause = format!("all {most} games are being played; try again when one has ended");
            Problem::new(StatusCode::CONFLICT, "busy", cause)
        })?;
        let homes = [0, usize::from(!new.one_instance)].map(|n| (2 * slot + n) % instances.len());
        let game =
            Arc::new(Game { strategy, slot, homes, stage: stage.into(), heard: Notify::new() });
        games.insert(id.clone(), game.clone());
        game
    };
    tokio::spawn(end_after_silence(site.clone(), id.clone(), game.clone()));

    let mut stage = game.stage.lock().await;
    for (buyer, home) in BUYERS.into_iter().zip(game.homes) {
        stage.enter(buyer, &instances[home], strategy.name, None).await.map_err(failed)?;
    }
    let html = game.draw(&stage).await.map_err(failed)?;
    Ok(Json(json!({"id": id, "html": html, "source": strategy.source})))
}

async fn end_after_silence(site: Shared, id: String, game: Arc<Game>) {
    let silence = async { while timeout(SILENCE, game.heard.notified()).await.is_ok() {} };
    timeout(LIFETIME, silence).await.ok();
    site.games.end(&id).await;
}

pub async fn keep_alive(
    State(site): State<Shared>,
    Path(id): Path<String>,
) -> Result<StatusCode, Problem> {
    site.games.find(&id).map(|_| StatusCode::NO_CONTENT)
}

pub async fn end(State(site): State<Shared>, Path(id): Path<String>) -> StatusCode {
    site.games.end(&id).await;
    StatusCode::NO_CONTENT
}

pub async fn play(
    State(site): State<Shared>,
    Path(id): Path<String>,
    Body(chosen): Body<Move>,
) -> Result<Json<Value>, Problem> {
    let game = site.games.find(&id)?;
    let mut stage = game.stage.lock().await;
    let (Move::Step(name) | Move::EndLease(name)) = &chosen;
    let buyer = stage.actors.iter().position(|actor| actor.name == *name);
    let buyer = buyer.ok_or_else(|| Problem::invalid_field("buyer", "must be A or B"))?;
    if stage.moments.len() >= MAX_STEPS {
        let cause = format!("a game has at most {MAX_STEPS} steps; start again");
        return Err(Problem::invalid(StatusCode::CONFLICT, cause));
    }

    let play = async {
        match chosen {
            Move::Step(_) => drop(stage.step(buyer).await?),
            Move::EndLease(_) => drop(stage.end_lease(buyer).await?),
        }
        // Postgres wakes its own waiter when the lock comes free, whatever the learner wants.
        stage.follow_postgres_waiters().await?;
        if let Some(step) = stage.first_oversell() {
            stage.moments[step].damage = true;
        }
        game.draw(&stage).await
    };
    Ok(Json(json!({"html": play.await.map_err(failed)?})))
}

#[derive(Template)]
#[template(path = "board.html")]
struct Board<'a> {
    strategy: &'static Strategy,
    event: &'a str,
    buyers: Vec<(&'a Actor, usize)>,
    now: Moment,
    is_over: bool,
    /// There is an order of steps that oversells.
    can_be_won: bool,
    timeline: Timeline<'a>,
}

impl Game {
    async fn draw(&self, stage: &Stage) -> anyhow::Result<String> {
        let instances = if self.homes[0] == self.homes[1] { 1 } else { 2 };
        let safety = self.strategy.safety;
        let board = Board {
            strategy: self.strategy,
            event: &stage.event.name,
            buyers: stage.actors.iter().zip(self.homes).collect(),
            now: stage.observe().await?,
            is_over: stage.actors.iter().all(|actor| actor.point() == Point::Answered),
            can_be_won: !safety.promises_exact(instances) || safety == Safety::WithinLease,
            timeline: Timeline::new(&BUYERS, &stage.moments, 14),
        };
        Ok(board.render()?)
    }
}
