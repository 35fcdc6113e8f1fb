//! Stepping the engine. Stepped buyers queue here in place of a lane, and whichever of them is moved
//! next runs the engine's own round for all that are queued, with a pause before and after its commit.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::oneshot::error::TryRecvError, time::Instant};

use super::stepper::{Point, Stepper};
use crate::{
    domain::{Command, ENGINE, Fault, Request},
    engine::{Next, Pending, PerEvent, Reply, Results, Round},
    lock::Sent,
    shop::Shop,
    store::commit::Committed,
};

#[derive(Default)]
struct SteppedLane {
    queue: Mutex<Vec<Pending>>,
    /// Held from a round's plan to its conclusion.
    turn: tokio::sync::Mutex<()>,
}

static LANES: LazyLock<PerEvent<SteppedLane>> =
    LazyLock::new(|| PerEvent::new(SteppedLane::default));

const WAIT_FOR_ROW: Duration = Duration::from_secs(2);

pub async fn join(
    shop: &Shop,
    stepper: &Stepper,
    request: &Arc<Request>,
    deadline: Instant,
) -> Reply {
    let command = Command::Place(request.clone());
    let (pending, mut reply) = Pending::new(request.event_id, command, deadline);
    if request.strategy != Some(ENGINE) {
        // Another strategy only asks what to answer. Nothing can race with that, so it is no step.
        let round = Round::plan(&shop.engine.cache, vec![pending]);
        let sent = send(shop, stepper, &round).await;
        hand_out(shop, round.conclude(&shop.engine.cache, sent), None);
        return reply.await.unwrap_or_else(|_| Err(abandoned()));
    }

    let lane = LANES.get(request.event_id);
    lane.queue.lock().push(pending);
    stepper.pause(Point::Queued, "I wait for this instance's next batch").await;
    loop {
        match reply.try_recv() {
            Ok(reply) => return reply,
            Err(TryRecvError::Closed) => return Err(abandoned()),
            Err(TryRecvError::Empty) => {}
        }
        let Ok(turn) = lane.turn.try_lock() else {
            stepper.pause(Point::Blocked, "a batch is under way, so I wait").await;
            continue;
        };
        let mut batch = std::mem::take(&mut *lane.queue.lock());
        batch.retain(|pending| !pending.is_abandoned());
        if batch.is_empty() {
            return reply.await.unwrap_or_else(|_| Err(abandoned()));
        }

        let round = Round::plan(&shop.engine.cache, batch);
        stepper.pause(Point::Checked, planned(&round)).await;
        let sent = send(shop, stepper, &round).await;
        let (point, belief) = reported(&sent);
        hand_out(shop, round.conclude(&shop.engine.cache, sent), Some(&lane));
        drop(turn);
        stepper.pause(point, belief).await;
    }
}

async fn send(shop: &Shop, stepper: &Stepper, round: &Round) -> Result<Committed, Fault> {
    let (commit, manner) = (round.statement(), shop.engine.manner(WAIT_FOR_ROW, true));
    let text = commit.spelled(manner, shop.backends.store.stepped.is_on_citus());
    let start = text.split_once('(').map_or(&*text, |(start, _)| start);
    stepper.transcript.push(Sent::new(&format!("{start}(… {} …)", deeds(round)), text.clone()));
    commit.send(&mut shop.backends.store.stepped.get().await?, manner).await
}

fn hand_out(shop: &Shop, results: Results, lane: Option<&SteppedLane>) {
    results.answered.into_iter().for_each(|(pending, reply)| pending.answer(reply));
    for (pending, next) in results.again {
        match lane.filter(|_| next == Next::Round) {
            Some(lane) => lane.queue.lock().push(pending),
            None => shop.engine.enqueue(pending, next),
        }
    }
}

fn planned(round: &Round) -> String {
    let Some(group) = round.groups.first() else { return "the batch needs the row's lock".into() };
    let expects = match &group.expected {
        Some(books) => format!("expects {} left", books.event.remaining),
        None => "knows nothing of the event yet".into(),
    };
    format!("in memory, the batch {expects}, so it will {}", deeds(round))
}

/// What the round's statement is for: "sell to A and ask about B".
fn deeds(round: &Round) -> String {
    let changes = round.groups.iter().flat_map(|group| &group.changes);
    let sells = changes.map(|change| format!("sell to {}", change.order.buyer));
    let asking = round.groups.iter().flat_map(|group| &group.asking);
    let asks = asking.filter_map(|pending| match &pending.command {
        Command::Place(request) => Some(format!("ask about {}", request.buyer)),
        _ => None,
    });
    sells.chain(asks).collect::<Vec<_>>().join(" and ")
}

fn reported(sent: &Result<Committed, Fault>) -> (Point, String) {
    match sent.as_ref().map(|committed| committed.landed.as_slice()) {
        Ok([]) => (Point::Read, "the batch wrote nothing, and has the true books now".into()),
        Ok(landed) if landed.contains(&true) => (
            Point::Committed,
            "one call locked the row, checked the expectation and committed".into(),
        ),
        Ok(_) => {
            (Point::Rejected, "the expectation failed, so Postgres sent the true books".into())
        }
        Err(fault) => (Point::Rejected, format!("it failed: {fault}")),
    }
}

fn abandoned() -> Fault {
    Fault::Unknown("the buyer who ran the batch was abandoned".into())
}
