//! A pool that costs no round trip on a busy connection, and whose every wait is bounded.

use std::{sync::Arc, time::Duration};

use deadpool::managed::{self, PoolError, QueueMode};
use tokio::time::{Instant, timeout_at};

use super::{
    address::Address,
    connection::{Db, Patience},
    link::Connector,
};
use crate::domain::Fault;

const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pool {
    links: managed::Pool<Connector>,
    patience: Patience,
}

impl Pool {
    /// Connections are opened as they are needed.
    pub fn new(url: &str, size: usize, patience: Patience) -> anyhow::Result<Self> {
        Self::to(&Arc::new(Address::parse(url)?), size, patience)
    }

    pub(super) fn to(
        address: &Arc<Address>,
        size: usize,
        patience: Patience,
    ) -> anyhow::Result<Self> {
        let builder = managed::Pool::builder(Connector(address.clone()));
        Ok(Self { links: builder.max_size(size).queue_mode(QueueMode::Lifo).build()?, patience })
    }

    pub async fn get(&self) -> Result<Db, Fault> {
        self.get_by(Instant::now() + WAIT_FOR_CONNECTION).await
    }

    pub async fn get_by(&self, deadline: Instant) -> Result<Db, Fault> {
        match timeout_at(deadline, self.links.get()).await {
            Ok(Ok(link)) => Ok(Db::new(link, self.patience)),
            Ok(Err(PoolError::Backend(error))) => Err(Fault::Unavailable(format!("{error:#}"))),
            Ok(Err(error)) => Err(Fault::Unavailable(format!("Postgres: {error}"))),
            Err(_) => Err(Fault::Busy("a Postgres connection")),
        }
    }
}
