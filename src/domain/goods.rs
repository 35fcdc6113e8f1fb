//! What an order is for: a number of tickets, or a basket of ticket types and seats.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_with::rust::unwrap_or_skip;
use utoipa::ToSchema;

use super::{
    input::{Count, Quantity, Text},
    refusal::Refusal,
};

const MAX_ITEMS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Goods {
    /// The total.
    pub quantity: i64,
    /// Empty for an event without types.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Item {
    #[serde(rename = "type")]
    #[schema(value_type = String)]
    pub ticket_type: Arc<str>,
    pub quantity: i64,
    /// Left out for a type without rows, and while the order waits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub seats: Vec<Arc<str>>,
    /// Whether a waiting order would take seats that are not side by side.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub apart: bool,
}

/// Give `seats` or `quantity`.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewItem {
    #[serde(rename = "type")]
    #[schema(value_type = String, min_length = 1, max_length = 255, example = "stalls")]
    ticket_type: Text,
    /// With rows: the best seats that are side by side.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 1, maximum = 1_000_000_000, example = 2)]
    quantity: Option<Quantity>,
    /// These very seats, such as `A-7`.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = Vec<String>, min_items = 1)]
    seats: Option<Vec<Text>>,
    /// Take seats that are not side by side, if there are no others.
    #[serde(default)]
    apart: bool,
}

impl Goods {
    pub fn counted(quantity: i64) -> Self {
        Self { quantity, items: Vec::new() }
    }

    pub fn basket(items: Vec<Item>) -> Self {
        Self { quantity: items.iter().map(|item| item.quantity).sum(), items }
    }

    /// From a request's two fields. `None` if it has neither.
    pub fn parse(
        quantity: Option<Quantity>,
        items: Option<Vec<NewItem>>,
    ) -> Result<Option<Self>, Refusal> {
        let invalid = |cause: String| Err(Refusal::Invalid(cause));
        let items = match (quantity, items) {
            (quantity, None) => return Ok(quantity.map(|count| Self::counted(count.get()))),
            (None, Some(items)) => items,
            (Some(_), Some(_)) => return invalid("quantity: give it or `items`, not both".into()),
        };
        if !(1..=MAX_ITEMS).contains(&items.len()) {
            return invalid(format!("items: there must be 1 to {MAX_ITEMS}, not {}", items.len()));
        }
        let parse = |(index, item): (usize, NewItem)| {
            item.parse().map_err(|cause| Refusal::Invalid(format!("items[{index}]: {cause}")))
        };
        let items: Vec<Item> =
            items.into_iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        let mut named = HashSet::new();
        if let Some(seat) = items.iter().flat_map(|item| &item.seats).find(|s| !named.insert(*s)) {
            return invalid(format!("items: the seat {seat:?} is named twice"));
        }
        Ok(Some(Self::basket(items)))
    }
}

impl NewItem {
    fn parse(self) -> Result<Item, &'static str> {
        let quantity = match (self.quantity.map(Count::get), self.seats.as_ref().map(Vec::len)) {
            (None, None) => return Err("give `quantity` or `seats`"),
            (Some(quantity), None) => quantity,
            (_, Some(0)) => return Err("`seats` must name at least one"),
            (_, Some(_)) if self.apart => return Err("`apart` does not go with named `seats`"),
            (Some(quantity), Some(seats)) if quantity != seats as i64 => {
                return Err("`quantity` is not the number of `seats`");
            }
            (_, Some(seats)) => seats as i64,
        };
        Ok(Item {
            ticket_type: self.ticket_type.into_inner(),
            quantity,
            seats: self.seats.into_iter().flatten().map(Text::into_inner).collect(),
            apart: self.apart,
        })
    }
}
