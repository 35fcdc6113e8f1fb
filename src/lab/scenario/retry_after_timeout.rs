//! No lock is at fault here. A is an ordinary HTTP client, behind a proxy that loses one reply.

use super::{
    client,
    invariant::{self, Finding},
    outline::{Scenario, Story},
    play::Play,
    variant::{Seller, Variant},
};
use crate::{
    domain::Order,
    lab::{api::Api, proxy::Proxy, words::counted},
    strategy::{Point, Step},
};

pub static SCENARIO: Scenario = Scenario {
    name: "retry-after-timeout",
    broken: "The reply is lost, and the retry buys twice",
    fixed_by: "an idempotency key",
    invariant: invariant::RUNS_ONCE,
    lesson: "A client that gets no answer cannot tell a lost request from a lost reply. Send the \
             same key with every attempt, so that the server can return the order that it has \
             already made.",
    needs: &[],
    story: Story::Sale {
        tickets: 2,
        broken: Seller::Strategy("batch"),
        fixed: Seller::Strategy("batch"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let key = (play.variant == Variant::Fixed).then_some("basket-1");
    let network = Proxy::to(play.instances[0].port()).await?;
    let shop = play.api(&network.in_front_of(&play.instances[0].url))?;

    network.lose_next_reply_to(&[b"/purchases"]);
    buy(play, &shop, key).await?;
    anyhow::ensure!(*network.replies_lost().borrow() == 1, "the proxy lost no reply");
    play.note("the order was committed, and the network lost the reply").await?;
    let lost_reply = play.last_line();
    buy(play, &shop, key).await?;

    let ordered = invariant::ordered(play).await?;
    let orders = counted(ordered as usize, "order");
    let evidence = format!("Postgres has {orders} for A, who wanted one.");
    Ok(invariant::runs_once(play, ordered, evidence)?.caused_by(lost_reply))
}

async fn buy(play: &mut Play, shop: &Api, key: Option<&str>) -> anyhow::Result<()> {
    let (statement, reply) = client::purchase(shop, play.stage.event.id, "A", key).await;
    let (point, belief) = match reply {
        Err(_) => (Point::Committed, "no answer came, so I will try again"),
        Ok(reply) => {
            reply.json::<Order>()?;
            match reply.header("Idempotent-Replayed") {
                Some(_) => (Point::Answered, "201, replayed: I have the ticket from my first try"),
                None => (Point::Committed, "201: I have a ticket"),
            }
        }
    };
    play.stage.record("A".into(), Step::new(point, statement, belief)).await
}
