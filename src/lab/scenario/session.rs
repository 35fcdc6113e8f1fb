//! One actor's connection to a sandbox. It sends SQL as it is written, as psql would. The values in
//! it are the stories' own constants: an app would pass them as parameters.

use std::sync::Arc;

use anyhow::Context;
use tokio_postgres::{Client, SimpleQueryMessage, error::SqlState};

use crate::{
    lock::Sent,
    strategy::{Point, Stepper},
};

pub struct Session {
    pub name: &'static str,
    client: Client,
    stepper: Arc<Stepper>,
}

impl Session {
    pub fn new(name: &'static str, client: Client, stepper: Arc<Stepper>) -> Self {
        Self { name, client, stepper }
    }

    /// Gives the first column of each row.
    pub async fn run(&self, sql: &str) -> anyhow::Result<Vec<String>> {
        self.stepper.transcript.push(Sent::line(sql.into()));
        let value = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(String::from),
            _ => None,
        };
        Ok(self.client.simple_query(sql).await?.iter().filter_map(value).collect())
    }

    pub async fn number(&self, sql: &str) -> anyhow::Result<i64> {
        Ok(self.run(sql).await?.first().context("the statement gave no row")?.parse()?)
    }

    /// Ends a step, with what the actor makes of it.
    pub async fn pause(&self, point: Point, belief: &str) -> anyhow::Result<()> {
        self.stepper.pause(point, belief).await;
        Ok(())
    }

    pub async fn commit(&self, belief: &str) -> anyhow::Result<()> {
        self.run("COMMIT").await?;
        self.pause(Point::Committed, belief).await
    }

    pub async fn give_up(&self, belief: &str) -> anyhow::Result<()> {
        self.run("ROLLBACK").await?;
        self.pause(Point::Rejected, belief).await
    }
}

/// Postgres's own words, if it failed with this code. Any other error is passed on.
pub fn message_of(error: anyhow::Error, code: SqlState) -> anyhow::Result<String> {
    let said = error.downcast_ref::<tokio_postgres::Error>().and_then(|it| it.as_db_error());
    let message = said.filter(|said| *said.code() == code).map(|said| said.message().to_owned());
    message.ok_or(error)
}
