//! Spreading a database over the workers of a Citus cluster: see `migrations/citus.sql`.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    connection::Db,
    migrate::{begin_with_lock, run, up_to},
    pool::Pool,
    trip::Patience,
};
use crate::domain::ENGINE;

#[derive(Serialize)]
pub struct Distributed {
    pub version: i64,
    /// How many servers have shards.
    pub workers: i64,
    /// How many events cannot sell until they are switched to the engine's strategy.
    pub events_to_switch: i64,
}

/// Brings the schema up to date, and distributes it unless that has been done.
pub async fn distribute(url: &str) -> anyhow::Result<Distributed> {
    let pool = Pool::new(url, 1, Patience::Long)?;
    check_is_coordinator(&mut pool.get().await?).await?;
    let version = up_to(&pool, i64::MAX).await?;

    let db = &mut pool.get().await?;
    begin_with_lock(db).await?;
    let shards =
        "SELECT count(DISTINCT groupid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
                  WHERE logicalrelid = 'events'::regclass";
    let others = "SELECT count(*) FROM events WHERE strategy <> $1";
    let events_to_switch = db.read(others, &[&ENGINE]).await?[0].try_get(0)?;
    if db.read(shards, &[]).await?[0].try_get::<_, i64>(0)? == 0 {
        tracing::info!("distributing");
        let distributed = run(db, include_str!("../../migrations/citus.sql")).await;
        distributed.context("cannot distribute the database, which stays as it was")?;
    }
    let workers = db.read(shards, &[]).await?[0].try_get(0)?;
    db.commit().await?;
    Ok(Distributed { version, workers, events_to_switch })
}

async fn check_is_coordinator(db: &mut Db) -> anyhow::Result<()> {
    ensure!(
        !db.read("SELECT FROM pg_extension WHERE extname = 'citus'", &[]).await?.is_empty(),
        "this database has no Citus: run CREATE EXTENSION citus in it on every node, \
         and add the workers with citus_add_node"
    );
    ensure!(
        !db.read("SELECT FROM pg_dist_local_group WHERE groupid = 0", &[]).await?.is_empty(),
        "this is a Citus worker: DATABASE_URL must name the coordinator"
    );
    Ok(())
}
