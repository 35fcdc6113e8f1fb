//! Postgres writes a commit, and then waits for its synchronous standby. If that wait is cut short,
//! the order is there for all to see, and on one server only. A retry then finds it.
//!
//! The service is the real one, with no `--lab`. The broken variant replaces only its answer to a retry.

use uuid::Uuid;

use super::{
    client,
    invariant::{self, Finding},
    outline::{Played, Scenario, Story},
    play::wait_until,
    variant::Variant,
};
use crate::{
    domain::Order,
    lab::{
        api::Api,
        cluster::{Plan, Process},
        moment::{Figure, Moment},
        stage::Stage,
        words::counted,
    },
    lock::Sent,
    shop::Addresses,
    store::connect,
    strategy::{Point, Step},
};

pub static SCENARIO: Scenario = Scenario {
    name: "replay-before-replication",
    broken: "A retry is confirmed from a commit that no standby has",
    fixed_by: "a replay that waits for the standby",
    invariant: invariant::NOTHING_LOST,
    lesson: "A row that you can read may not have reached the standby, and a read does not wait \
             for it. Before you confirm a retry from what you found, commit a small write of your \
             own, which waits for all that came before it.",
    needs: &[],
    story: Story::OwnServers(|plan, variant| Box::pin(story(plan, variant))),
};

fn key_of(buyer: &str) -> String {
    format!("basket-{buyer}")
}

/// The usual way to honour an idempotency key: if its order is there, say so.
async fn replay_by_reading(service: &mut Service, postgres: &Process) -> anyhow::Result<()> {
    let find = format!("SELECT id FROM orders WHERE idempotency_key = '{}'", key_of("A"));
    let order = connect(&postgres.url).await?.query_typed_one(&find, &[]).await?;
    service.confirmed.push(order.try_get(0)?);
    let Sent { summary, text } = Sent::line(find);
    let step = Step::new(Point::Read, summary, "my retry finds the order, so I have a ticket");
    service.record("A", Step { sql: Some(text), ..step }).await
}

async fn story(plan: &Plan, variant: Variant) -> anyhow::Result<Played> {
    let mut primary = Process::postgres(None).await?;
    let mut standby = Process::standby(&primary).await?;
    let mut service = Service::open(plan, &primary, &standby).await?;
    let (api, event_id) = (service.stage.observer.clone(), service.stage.event.id);

    standby.crash();
    service.note("the synchronous standby stops, so no commit can be confirmed").await?;
    service.buy("A").await?;
    match variant {
        Variant::Broken => replay_by_reading(&mut service, &primary).await?,
        Variant::Fixed => service.buy("A").await?,
    }
    let retry = service.last_line();

    primary.crash();
    standby.restart().await?;
    standby.promote().await?;
    wait_until("the new primary", || async { Ok(api.event(event_id).await.is_ok()) }).await?;
    service.note("the primary dies, and the standby comes back and is promoted").await?;
    let failover = service.last_line();
    let a_was_told = !service.confirmed.is_empty();
    service.buy("B").await?;
    if !a_was_told {
        service.buy("A").await?;
    }

    let stored = connect(&standby.url).await?.query_typed("SELECT id FROM orders", &[]).await?;
    let kept = stored.iter().filter(|row| service.confirmed.contains(&row.get(0))).count();
    let evidence = format!(
        "Buyers were told of {} for 1 ticket, and the promoted Postgres has {kept}.",
        counted(service.confirmed.len(), "order")
    );
    let violated = kept < service.confirmed.len();
    Ok((Finding { violated, evidence, damage: failover, cause: retry }, service.stage.moments))
}

/// One instance that knows both servers, and an event with one ticket.
struct Service {
    stage: Stage,
    /// The orders that a buyer has been told of.
    confirmed: Vec<Uuid>,
    _instance: Process,
}

impl Service {
    async fn open(plan: &Plan, primary: &Process, standby: &Process) -> anyhow::Result<Self> {
        let second_host = format!(",127.0.0.1:{}/postgres?", standby.port());
        let addresses = Addresses {
            database_url: Some(primary.url.replace("/postgres?", &second_host)),
            redis_url: None,
            redlock_urls: None,
            zookeeper_url: None,
        };
        let plan = Plan { flags: vec!["--no-jobs".into()], ..plan.clone() };
        let instance = Process::instance(&plan, "instance-1", &addresses).await?;
        let api = Api::new(&instance.url, plan.tokens.admin())?;
        let stage = Stage::new(&api, "The last ticket", 1, "batch", None).await?;
        Ok(Self { stage, confirmed: Vec::new(), _instance: instance })
    }

    async fn buy(&mut self, buyer: &str) -> anyhow::Result<()> {
        let (api, event_id) = (&self.stage.observer, self.stage.event.id);
        let (request, reply) = client::purchase(api, event_id, buyer, Some(&key_of(buyer))).await;
        let reply = reply?;
        let (point, code) = match reply.problem() {
            None => {
                self.confirmed.push(reply.json::<Order>()?.id);
                (Point::Committed, ": I have a ticket".into())
            }
            Some(problem) if reply.status.is_server_error() => {
                // The instance has cut the wait short, and Postgres may need a moment to notice.
                let is_visible = || async { Ok(api.event(event_id).await?.sold > 0) };
                wait_until("the commit on the primary", is_visible).await?;
                (Point::Answered, format!(" {}: I will have to ask again", problem.code))
            }
            Some(problem) => (Point::Answered, format!(" {}: I have no ticket", problem.code)),
        };
        let belief = format!("{}{code}", reply.status.as_u16());
        self.record(buyer, Step::new(point, request, belief)).await
    }

    async fn record(&mut self, buyer: &str, step: Step) -> anyhow::Result<()> {
        let state = self.observe().await?;
        self.stage.moments.push(state.of_step(buyer.into(), step));
        Ok(())
    }

    async fn note(&mut self, what: &str) -> anyhow::Result<()> {
        let state = self.observe().await?;
        self.stage.moments.push(Moment { action: what.into(), ..state });
        Ok(())
    }

    async fn observe(&self) -> anyhow::Result<Moment> {
        let state = self.stage.observe().await?;
        let told = Figure::new("told", self.confirmed.len() as i64);
        Ok(Moment { figures: vec![Figure::new("stored", state.sold), told], ..state })
    }

    fn last_line(&self) -> Option<usize> {
        self.stage.moments.len().checked_sub(1)
    }
}
