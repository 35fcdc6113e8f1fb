//! Routes of a `--lab` instance that start a buyer, hold it at its pause points and move it on.
//! Scenarios, `explore` and the web page all use these.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
};
use chrono::DateTime;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{task::AbortHandle, time::timeout};
use uuid::Uuid;

use super::{
    App, Body, Problem, Shared,
    access::Admin,
    extract::{Ids, NoInput, NoParams},
};
use crate::{
    domain::{Answer, Fault, Goods, Kind, Request, Text},
    engine::Reply,
    shop::LockKind,
    store::events,
    strategy::{self, Point, Progress, Sale, Sales, SellFn, Step, Stepper, lock_name},
};

/// A stepped buyer has no deadline but this one, after which it is dropped with all that it holds.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_BUYERS: usize = 128;
/// For one step to end in a pause or a wait.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct SteppedBuyers {
    /// Finds the lab's own, deliberately broken, ways to sell.
    find_lab_seller: fn(&str) -> Option<SellFn>,
    buyers: Mutex<HashMap<Uuid, (Arc<Stepper>, AbortHandle)>>,
}

impl SteppedBuyers {
    pub fn new(find_lab_seller: fn(&str) -> Option<SellFn>) -> Self {
        Self { find_lab_seller, buyers: Mutex::default() }
    }

    fn get(&self, id: Uuid) -> Result<Arc<Stepper>, Problem> {
        let stepper = self.buyers.lock().get(&id).map(|(stepper, _)| stepper.clone());
        stepper.ok_or_else(|| {
            Problem::not_found("no stepped buyer has this id; it may have timed out")
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewBuyer {
    pub event_id: Uuid,
    pub buyer: String,
    /// A strategy, or one of the lab's sellers.
    pub seller: String,
    #[serde(default, with = "humantime_serde")]
    pub lease: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuyerState {
    pub id: Uuid,
    #[serde(flatten)]
    pub step: Step,
    /// It is inside a statement that waits for a lock, and goes on by itself when that is free.
    pub waits_in_postgres: bool,
    /// As far as the buyer knows.
    pub holds_a_lock: bool,
    /// The owner value of the distributed lock that it last took.
    pub lock_owner: Option<String>,
    /// Once answered: `sold`, or the code of the error.
    pub outcome: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Holder {
    pub owner: Option<String>,
}

pub(super) fn router() -> Router<Shared> {
    Router::new()
        .route("/lab/buyers", post(start))
        .route("/lab/buyers/{id}", get(look).delete(abandon))
        .route("/lab/buyers/{id}/step", post(step))
        .route("/lab/buyers/{id}/end-lease", post(end_lease))
        .route("/lab/locks/{kind}/{event}", get(holder))
}

async fn start(
    _: Admin,
    _: NoParams,
    State(app): State<Shared>,
    Body(new): Body<NewBuyer>,
) -> Result<Json<BuyerState>, Problem> {
    let (name, sell) = match (app.stepped.find_lab_seller)(&new.seller) {
        Some(sell) => ("lab", sell),
        None => {
            let name = app.usable_strategy(&new.seller)?;
            (name, strategy::find(name).map_err(Fault::StrategyUnavailable)?.sell)
        }
    };
    let buyer: Text = new.buyer.parse().map_err(|cause| Problem::invalid_field("buyer", cause))?;
    let request =
        Request::new(new.event_id, Kind::Purchase, buyer.into_inner(), Goods::counted(1), None);
    let (id, request) = (request.order_id, Request { strategy: Some(name), ..request });

    // The instance has seen the event before, as it would have in a real sale.
    let event =
        events::get(&mut app.store().reads.get_for(new.event_id).await?, new.event_id).await?;
    if let Some(feature) = event.needs_engine_for() {
        let cause = format!("an event with {feature} cannot be stepped");
        return Err(Problem::invalid_field("event_id", cause));
    }
    let cache = &app.sales.shop.engine.cache;
    cache.remember(event, DateTime::UNIX_EPOCH, None);
    let stepper = Arc::new(Stepper::new(new.lease.map(|lease| lease.min(LIFETIME))));
    let sale = Sale {
        stepper: Some(stepper.clone()),
        known: cache.event(new.event_id),
        ..Sale::new(app.sales.shop.clone(), request, name, LIFETIME)
    };
    {
        let mut buyers = app.stepped.buyers.lock();
        if buyers.len() >= MAX_BUYERS {
            return Err(Fault::Overloaded.into());
        }
        let task = tokio::spawn(live(app.clone(), sale, sell, stepper.clone()));
        buyers.insert(id, (stepper, task.abort_handle()));
    }
    settled(&app, id).await
}

async fn live(app: Shared, mut sale: Sale, sell: SellFn, stepper: Arc<Stepper>) {
    let buy = async {
        stepper.pause(Point::Arrived, "I want one ticket").await;
        let reply = Sales::sell_with(sell, &mut sale).await;
        stepper.progress.send_replace(Progress::Finished(Box::new(reply)));
        std::future::pending::<()>().await;
    };
    timeout(LIFETIME, buy).await.ok();
    app.stepped.buyers.lock().remove(&sale.request.order_id);
}

async fn look(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<Json<BuyerState>, Problem> {
    settled(&app, id).await
}

async fn step(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<Json<BuyerState>, Problem> {
    app.stepped.get(id)?.resume();
    settled(&app, id).await
}

/// Frees the buyer's lock on the server, as its expiry would, and does not tell the buyer.
async fn end_lease(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<Json<bool>, Problem> {
    let lock = app.stepped.get(id)?.lock.lock().clone();
    Ok(Json(match lock {
        Some((locks, claim)) => locks.backend().set_holds(&claim, 0).await.map_err(Fault::from)?,
        None => false,
    }))
}

/// Dropping the buyer's task rolls its transaction back and releases its locks.
async fn abandon(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Json<bool> {
    Json(app.stepped.buyers.lock().remove(&id).map(|(_, task)| task.abort()).is_some())
}

async fn holder(
    _: Admin,
    State(app): State<Shared>,
    Ids((kind, event)): Ids<(LockKind, Uuid)>,
    _: NoInput,
) -> Result<Json<Holder>, Problem> {
    let locks = app.sales.shop.backends.locks(kind)?;
    Ok(Json(Holder {
        owner: locks.backend().holder(&lock_name(event)).await.map_err(Fault::from)?,
    }))
}

/// Waits until the buyer is paused, is answered, or is blocked by Postgres's own account. Nothing
/// is concluded from how long it takes, so the result is the same on a busy machine.
async fn settled(app: &App, id: Uuid) -> Result<Json<BuyerState>, Problem> {
    let stepper = app.stepped.get(id)?;
    let mut progress = stepper.progress.subscribe();
    let watch = async {
        loop {
            let now = progress.borrow_and_update().clone();
            match now {
                Progress::Paused(step) => return Ok((step, false, None)),
                Progress::Finished(reply) => return Ok(answered(&stepper, *reply)),
                Progress::Running
                    if timeout(Duration::from_millis(2), progress.changed()).await.is_ok() => {}
                Progress::Running if is_blocked(app, &stepper).await? => {
                    let step = stepper.step(Point::Blocked, "Postgres makes me wait for a lock");
                    return Ok((step, true, None));
                }
                Progress::Running => {}
            }
        }
    };
    let waited = timeout(STEP_TIMEOUT, watch)
        .await
        .unwrap_or(Err(Fault::Busy("the buyer's next pause point")));
    let (step, waits_in_postgres, outcome) = waited?;
    let lock_owner = stepper.lock.lock().as_ref().map(|(_, claim)| claim.owner.clone());
    Ok(Json(BuyerState {
        id,
        step,
        waits_in_postgres,
        holds_a_lock: stepper.holds_a_lock(),
        lock_owner,
        outcome,
    }))
}

fn answered(stepper: &Stepper, reply: Reply) -> (Step, bool, Option<String>) {
    let (code, belief) = match reply {
        Ok(Answer::Refused(refusal)) => (refusal.code(), format!("I was refused ({refusal})")),
        Ok(_) => ("sold", "I have a ticket".into()),
        Err(fault) => (fault.code(), format!("I failed ({fault})")),
    };
    (stepper.step(Point::Answered, belief), false, Some(code.into()))
}

async fn is_blocked(app: &App, stepper: &Stepper) -> Result<bool, Fault> {
    let pid = *stepper.postgres_pid.lock();
    // Only the locks that another buyer can hold. A wait for a table to grow passes by itself.
    let ask = "SELECT FROM pg_locks WHERE pid = $1 AND NOT granted
               AND locktype IN ('transactionid', 'tuple', 'advisory')";
    Ok(!app.store().reads.get().await?.read(ask, &[&pid]).await?.is_empty())
}
