//! A pool that costs no round trip on a busy connection, and whose every wait is bounded.

use std::{sync::Arc, time::Duration};

use deadpool::managed::{self, PoolError, QueueMode};
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout, timeout_at},
};
use uuid::Uuid;

use super::{
    citus::{Citus, Quotas, Worker},
    connection::Db,
    link::Connector,
    trip::Patience,
};
use crate::domain::Fault;

const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Pool {
    links: managed::Pool<Connector>,
    patience: Patience,
    quotas: Arc<Quotas>,
}

impl Pool {
    /// Connections are opened as they are needed.
    pub fn new(url: &str, size: usize, patience: Patience) -> anyhow::Result<Self> {
        Self::to(&Connector::to(url)?, size, patience)
    }

    pub(super) fn to(
        connector: &Connector,
        size: usize,
        patience: Patience,
    ) -> anyhow::Result<Self> {
        let builder = managed::Pool::builder(connector.clone());
        let links = builder.max_size(size).queue_mode(QueueMode::Lifo).build()?;
        Ok(Self { links, patience, quotas: Arc::new(Quotas::of(size)) })
    }

    pub async fn get(&self) -> Result<Db, Fault> {
        self.get_by(Instant::now() + WAIT_FOR_CONNECTION).await
    }

    /// A connection for statements about one event.
    pub async fn get_for(&self, event_id: Uuid) -> Result<Db, Fault> {
        self.get_on(self.worker_of(event_id).await?).await
    }

    pub async fn get_on(&self, worker: Worker) -> Result<Db, Fault> {
        let place = self.place_on(worker).await?;
        Ok(self.get().await?.occupying(place))
    }

    /// On Citus, a place in the worker's quota of this pool.
    pub async fn place_on(&self, worker: Worker) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        if !self.is_on_citus() {
            return Ok(None);
        }
        let place = timeout(WAIT_FOR_CONNECTION, self.quotas.take(worker)).await;
        place.map(Some).map_err(|_| Fault::Busy("a Citus worker"))
    }

    pub async fn worker_of(&self, event_id: Uuid) -> Result<Worker, Fault> {
        if !self.is_on_citus() {
            return Ok(Worker::ALL);
        }
        if let Some(worker) = self.citus().worker_of(event_id) {
            return Ok(worker);
        }
        let ask = "SELECT boxoffice_worker_of($1)";
        let worker = Worker(self.get().await?.read(ask, &[&event_id]).await?[0].try_get(0)?);
        self.citus().remember(event_id, worker);
        Ok(worker)
    }

    pub fn is_on_citus(&self) -> bool {
        self.citus().is_there()
    }

    fn citus(&self) -> &Citus {
        &self.links.manager().citus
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
