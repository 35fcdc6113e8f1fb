//! Paging by id. A cursor is the last id seen, so a page costs the same anywhere in a list, and new
//! rows cannot shift old ones.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::domain::Count;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct PageParams {
    /// The default is 100.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 1000)]
    pub(super) limit: Option<Count<1, 1000>>,
    /// The `next` of the page before.
    pub(super) after: Option<Uuid>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    #[schema(required)]
    pub next: Option<Uuid>,
}

impl PageParams {
    pub fn after(&self) -> Uuid {
        self.after.unwrap_or_default()
    }

    /// One more than a page, to learn whether another page follows.
    pub fn rows_to_read(&self) -> i64 {
        self.limit.map_or(100, Count::get) + 1
    }

    pub fn page<T>(&self, mut items: Vec<T>, id: fn(&T) -> Uuid) -> Page<T> {
        let has_more = items.len() as i64 == self.rows_to_read();
        items.truncate(self.rows_to_read() as usize - 1);
        Page { next: items.last().filter(|_| has_more).map(id), items }
    }
}
