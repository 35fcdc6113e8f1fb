//! The games that are being played: where their buyers live, and when they end.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};
use uuid::Uuid;

use super::game::{Game, MAX_MOVES, Move};
use crate::{
    domain::Text,
    http::{Body, Params, Problem},
    lab::web::{
        fleet::{Fleet, Instance},
        trouble::failed,
    },
};

/// An open page asks after its game every second. After this long without, the game is ended,
/// and a page that comes back has its moves played again.
const SILENCE: Duration = Duration::from_secs(15);
/// A little less than an instance keeps a stepped buyer.
const LIFETIME: Duration = Duration::from_secs(590);
/// A stepped buyer may keep a Postgres connection, and an instance has this many for them.
const BUYERS_PER_INSTANCE: usize = 64;
/// However many instances there are, so that Postgres has connections left for sales.
const MAX_GAMES: usize = 64;

pub struct Games {
    fleet: Arc<Fleet>,
    tables: Mutex<HashMap<Uuid, Arc<Table>>>,
}

/// The place of one game.
struct Table {
    homes: [Instance; 2],
    /// `None` before it is set up, and after its end.
    game: tokio::sync::Mutex<Option<Game>>,
    heard: Notify,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewGame {
    strategy: String,
    event: Text,
    #[serde(default)]
    one_instance: bool,
    /// To be played at once, as an earlier game's `moves` gave them.
    #[serde(default)]
    moves: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seen {
    turn: Option<usize>,
}

impl Games {
    pub fn new(fleet: Arc<Fleet>) -> Arc<Self> {
        Arc::new(Self { fleet, tables: Mutex::default() })
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/games", post(start))
            .route("/games/{id}", get(keep_alive).post(play).delete(end))
            .with_state(self)
    }

    /// Puts the buyers on the instances that have the fewest.
    fn seat(&self, id: Uuid, mut homes: Vec<Instance>, apart: bool) -> Result<Arc<Table>, Problem> {
        let mut tables = self.tables.lock();
        let taken: Vec<String> =
            tables.values().flat_map(|table| &table.homes).map(|home| home.api.url()).collect();
        let buyers_on = |home: &Instance| {
            let url = home.api.url();
            taken.iter().filter(|taken| **taken == url).count()
        };
        homes.sort_by_cached_key(buyers_on);
        homes.truncate(if apart { 2 } else { 1 });
        homes.sort_by_key(|home| home.number);
        let has_room = |home| buyers_on(home) + 2 / homes.len() <= BUYERS_PER_INSTANCE;
        if tables.len() >= MAX_GAMES || !homes.iter().all(has_room) {
            let cause = format!("{} games are being played; try again when one ends", tables.len());
            return Err(Problem::new(StatusCode::CONFLICT, "busy", cause));
        }
        let homes = [homes[0].clone(), homes[homes.len() - 1].clone()];
        let table = Arc::new(Table { homes, game: None.into(), heard: Notify::new() });
        tables.insert(id, table.clone());
        Ok(table)
    }

    fn find(&self, id: Uuid) -> Result<Arc<Table>, Problem> {
        let table = self.tables.lock().get(&id).cloned().ok_or_else(ended)?;
        table.heard.notify_one();
        Ok(table)
    }

    /// Releases all that its buyers hold.
    async fn end(&self, id: Uuid) {
        let table = self.tables.lock().remove(&id);
        if let Some(table) = table
            && let Some(game) = table.game.lock().await.take()
        {
            game.end().await;
        }
    }

    pub async fn end_all(&self) {
        let ids: Vec<Uuid> = self.tables.lock().keys().copied().collect();
        join_all(ids.into_iter().map(|id| self.end(id))).await;
    }

    async fn end_after_silence(self: Arc<Self>, id: Uuid, table: Arc<Table>) {
        let silence = async {
            drop(table.game.lock().await); // the page cannot ask until it has been told the id
            while timeout(SILENCE, table.heard.notified()).await.is_ok() {}
        };
        timeout(LIFETIME, silence).await.ok();
        self.end(id).await;
    }
}

fn ended() -> Problem {
    Problem::not_found("this game has ended")
}

async fn start(
    State(games): State<Arc<Games>>,
    Body(new): Body<NewGame>,
) -> Result<Json<Value>, Problem> {
    let strategy = games.fleet.strategy("strategy", &new.strategy)?;
    let moves = new.moves.chars().map(Move::from_letter).collect::<Option<Vec<_>>>();
    let moves = moves.filter(|moves| moves.len() <= MAX_MOVES).ok_or_else(|| {
        Problem::invalid_field("moves", format!("at most {MAX_MOVES} of A, B, a and b"))
    })?;
    let (id, instances) = (Uuid::new_v4(), games.fleet.answering().await.map_err(failed)?);
    let table = games.seat(id, instances, !new.one_instance)?;

    let mut place = table.game.lock().await;
    tokio::spawn(games.clone().end_after_silence(id, table.clone()));
    let game = match Game::start(id, strategy, &new.event.into_inner(), &table.homes).await {
        Ok(game) => place.insert(game),
        Err(error) => {
            games.tables.lock().remove(&id);
            return Err(failed(error));
        }
    };
    for chosen in moves {
        game.play(chosen).await;
    }
    let mut view = game.view().map_err(failed)?;
    let further = strategy.further_sources().iter().map(|source| (source.path, source.text));
    let sources = [(strategy.name, strategy.source)].into_iter().chain(further);
    view["sources"] = sources.map(|(name, text)| json!({"name": name, "text": text})).collect();
    Ok(Json(view))
}

/// Sends the board only if the page has missed a move's answer.
async fn keep_alive(
    State(games): State<Arc<Games>>,
    Path(id): Path<Uuid>,
    Params(seen): Params<Seen>,
) -> Result<Response, Problem> {
    let table = games.find(id)?;
    let place = table.game.try_lock();
    match place.as_deref() {
        Ok(Some(game)) if seen.turn.is_some_and(|turn| turn != game.turn) => {
            Ok(Json(game.view().map_err(failed)?).into_response())
        }
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

async fn end(State(games): State<Arc<Games>>, Path(id): Path<Uuid>) -> StatusCode {
    games.end(id).await;
    StatusCode::NO_CONTENT
}

async fn play(
    State(games): State<Arc<Games>>,
    Path(id): Path<Uuid>,
    Body(chosen): Body<Move>,
) -> Result<Json<Value>, Problem> {
    let table = games.find(id)?;
    let mut place = table.game.lock().await;
    let game = place.as_mut().ok_or_else(ended)?;
    game.play(chosen).await;
    game.view().map(Json).map_err(failed)
}
