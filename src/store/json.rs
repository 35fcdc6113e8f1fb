//! Reading a JSON column. Events, orders and books come that way, so that a query can nest them.

use serde::de::DeserializeOwned;
use tokio_postgres::{Row, types::Json};

use crate::domain::Fault;

pub fn parsed<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T, Fault> {
    Ok(row.try_get::<_, Json<T>>(column)?.0)
}

/// `None` for a null.
pub fn parsed_if_any<T: DeserializeOwned>(row: &Row, column: usize) -> Result<Option<T>, Fault> {
    Ok(row.try_get::<_, Option<Json<T>>>(column)?.map(|Json(value)| value))
}

pub fn all_parsed<T: DeserializeOwned>(rows: Vec<Row>) -> Result<Vec<T>, Fault> {
    rows.iter().map(|row| parsed(row, 0)).collect()
}
