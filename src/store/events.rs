//! Events: creating and reading them, and writing the settings that `apply` has allowed.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    connection::Db,
    json::all_parsed,
    param::{Jsonb, Param},
    pool::Pool,
};
use crate::domain::{Event, Fault, NewEvent, Types};

pub enum Created {
    Now,
    /// The key made this event earlier.
    Earlier(Box<Event>),
    /// The key was used for other settings, or for an event that has been deleted since.
    KeyInUse,
}

/// On Citus, a replay goes to the worker of the event that its key made.
pub async fn connect_to_create(pool: &Pool, id: Uuid, key: Option<&str>) -> Result<Db, Fault> {
    let Some(key) = key.filter(|_| pool.is_on_citus()) else { return pool.get_for(id).await };
    let select = "SELECT coalesce((SELECT event_id FROM boxoffice_event_keys WHERE idempotency_key = $1), $2)";
    let id = pool.get().await?.read(select, &[&key, &id]).await?[0].try_get(0)?;
    pool.get_for(id).await
}

/// `event` is what `new` makes.
pub async fn create(
    db: &mut Db,
    event: &Event,
    new: &NewEvent,
    key: Option<&str>,
) -> Result<Created, Fault> {
    db.begin("BEGIN").await?;
    let id = match key {
        Some(key) => claim_key(db, key, event.id, new).await?,
        None => Some(event.id),
    };
    let Some(id) = id else {
        return db.commit().await.map(|()| Created::KeyInUse);
    };
    // A replay inserts too: that waits for an event whose commit a Citus worker has yet to finish.
    let insert = "INSERT INTO events (id, name, capacity, remaining, strategy, max_per_buyer,
                                      hold_seconds, opens_at, closes_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) DO NOTHING RETURNING id";
    let was_missing = db.write(insert, &settings(&Event { id, ..event.clone() })).await?.len() == 1;
    let created = match (id == event.id, was_missing) {
        (true, _) => Created::Now,
        (false, false) => Created::Earlier(Box::new(get(db, id).await?)),
        (false, true) => return db.rollback().await.map(|()| Created::KeyInUse),
    };
    if let (Created::Now, Some(types)) = (&created, &new.types) {
        replace_types(db, event, types).await?;
    }
    db.commit().await?;
    confirm_commit(db, id).await?;
    Ok(created)
}

/// The id of the event that the key stands for, or `None` if it was used for other settings.
async fn claim_key(
    db: &mut Db,
    key: &str,
    id: Uuid,
    new: &NewEvent,
) -> Result<Option<Uuid>, Fault> {
    let request = serde_json::to_vec(new).expect("settings are plain data");
    let hash = Uuid::from_slice(&Sha256::digest(request)[..16]).expect("16 bytes").to_string();
    // A replay writes too, so that its commit waits for the standby as the first one did.
    let claim = "INSERT INTO boxoffice_event_keys (idempotency_key, event_id, request_hash)
                 VALUES ($1, $2, $3)
                 ON CONFLICT (idempotency_key) DO UPDATE SET idempotency_key = $1
                 RETURNING CASE WHEN request_hash = $3 THEN event_id END";
    Ok(db.write(claim, &[&key, &id, &hash]).await?[0].try_get(0)?)
}

/// Call it after the COMMIT of a transaction that wrote to this event. A Citus coordinator hides its
/// worker's warning that a COMMIT has not reached the standby.
pub async fn confirm_commit(db: &mut Db, id: Uuid) -> Result<(), Fault> {
    if db.is_on_citus() {
        let confirmed = db.call("SELECT boxoffice_await_standby($1)", &[&id]).await;
        confirmed.map_err(|fault| match fault {
            Fault::Unknown(_) => fault,
            fault => Fault::Unknown(fault.to_string()),
        })?;
    }
    Ok(())
}

pub async fn get(db: &mut Db, id: Uuid) -> Result<Event, Fault> {
    let select = "SELECT to_json(e) FROM boxoffice_events e WHERE id = $1";
    all_parsed(db.read(select, &[&id]).await?)?.pop().ok_or(Fault::NoSuchEvent)
}

pub async fn page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    let select = "SELECT to_json(e) FROM (
                      SELECT * FROM boxoffice_events WHERE id > $1 ORDER BY id LIMIT $2) e
                  ORDER BY id";
    all_parsed(db.read(select, &[&after, &limit]).await?)
}

/// Like [`page`], for the events that use `redis-gate`.
pub async fn gated_page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    let select = "SELECT to_json(e) FROM boxoffice_events e
                  WHERE strategy = 'redis-gate' AND id > $1 ORDER BY id LIMIT $2";
    all_parsed(db.read(select, &[&after, &limit]).await?)
}

/// The id and the version of those of these events that exist.
pub async fn versions(db: &mut Db, ids: &[Uuid]) -> Result<Vec<(Uuid, i64)>, Fault> {
    let rows = db.read("SELECT id, version FROM events WHERE id = ANY($1)", &[&ids]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// The event's row must be locked.
pub async fn configure(db: &mut Db, event: &Event, types: Option<&Types>) -> Result<(), Fault> {
    let update = "UPDATE events
                  SET name = $2, capacity = $3, remaining = $4, strategy = $5, max_per_buyer = $6,
                      hold_seconds = $7, opens_at = $8, closes_at = $9,
                      version = version + 1, revision = revision + 1
                  WHERE id = $1";
    db.write(update, &settings(event)).await?;
    match types {
        Some(types) => replace_types(db, event, types).await,
        None => Ok(()),
    }
}

/// The event's row must be locked.
pub async fn delete(db: &mut Db, id: Uuid) -> Result<(), Fault> {
    const ROWS_PER_STATEMENT: i64 = 20_000;
    let tables = ["orders", "boxoffice_feed", "boxoffice_waiting", "boxoffice_waiting_counts"];
    for table in tables.into_iter().chain(["boxoffice_types"]) {
        // In parts, because no statement may take long.
        let delete = format!(
            "WITH gone AS (DELETE FROM {table} WHERE event_id = $1 AND ctid = ANY(ARRAY(
                 SELECT ctid FROM {table} WHERE event_id = $1 LIMIT $2)) RETURNING true)
             SELECT FROM gone HAVING count(*) = $2"
        );
        while !db.write(&delete, &[&id, &ROWS_PER_STATEMENT]).await?.is_empty() {}
    }
    db.write("DELETE FROM events WHERE id = $1", &[&id]).await.map(drop)
}

async fn replace_types(db: &mut Db, event: &Event, types: &Types) -> Result<(), Fault> {
    db.write("DELETE FROM boxoffice_types WHERE event_id = $1", &[&event.id]).await?;
    let insert = "
        INSERT INTO boxoffice_types (event_id, name, position, capacity, sold, held, opens_at,
                                     closes_at, rows)
        SELECT $1, name, position, capacity, sold, held, opens_at, closes_at, $3[position]
        FROM ROWS FROM (jsonb_to_recordset($2) AS (name text, capacity bigint, sold bigint,
                            held bigint, opens_at timestamptz, closes_at timestamptz))
             WITH ORDINALITY kind (name, capacity, sold, held, opens_at, closes_at, position)";
    let rows: Vec<_> = types.settings.iter().map(|kind| kind.rows.as_ref().map(Jsonb)).collect();
    db.write(insert, &[&event.id, &Jsonb(&event.types), &rows]).await.map(drop)
}

fn settings(event: &Event) -> [&dyn Param; 9] {
    [
        &event.id,
        &event.name,
        &event.capacity,
        &event.remaining,
        &event.strategy,
        &event.max_per_buyer,
        &event.hold_seconds,
        &event.window.opens_at,
        &event.window.closes_at,
    ]
}
