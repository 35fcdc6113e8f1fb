//! Where an event's seats are, and what they are called. Inside, a seat is its number in the
//! whole plan, counted from the best.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::input::{Count, Text};

const MAX_SEATS: i64 = 250_000;
const MAX_ROW_NAME: usize = 64;

/// Seats that are side by side. Two of these with one name have an aisle between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Row {
    #[schema(value_type = String, min_length = 1, max_length = 64, example = "A")]
    pub name: Text,
    #[schema(value_type = i64, minimum = 1, maximum = 250_000, example = 20)]
    pub seats: Count<1, MAX_SEATS>,
    /// The number of its first seat. The default is 1.
    #[schema(value_type = Option<i64>, minimum = 0, maximum = 1_000_000, example = 1)]
    pub first: Option<Count<0, 1_000_000>>,
}

/// A [`Row`] in its place in the plan.
#[derive(Debug)]
pub struct Block {
    pub name: Box<str>,
    pub first: u32,
    pub seats: Range<u32>,
    /// An index into the plan's types.
    pub(super) section: u8,
}

#[derive(Debug, Default)]
pub struct Seating {
    types: Vec<Arc<str>>,
    blocks: Vec<Block>,
    /// Indexes into `blocks`, by row name and first seat.
    by_name: Vec<u32>,
}

impl Seating {
    /// From each type's name and rows, for at most 255 types. The error says what is wrong.
    pub fn new<'a>(types: impl Iterator<Item = (&'a str, &'a [Row])>) -> Result<Self, String> {
        let mut plan = Self::default();
        for (section, (name, rows)) in (0..=u8::MAX).zip(types) {
            plan.types.push(name.into());
            for Row { name, seats, first } in rows {
                let (start, first) = (plan.size(), first.map_or(1, Count::get) as u32);
                if i64::from(start) + seats.get() > MAX_SEATS {
                    return Err(format!("an event has at most {MAX_SEATS} seats"));
                }
                if name.chars().count() > MAX_ROW_NAME {
                    return Err(format!("a row's name has at most {MAX_ROW_NAME} characters"));
                }
                let seats = start..start + seats.get() as u32;
                plan.blocks.push(Block { name: (**name).into(), first, seats, section });
            }
        }
        let block = |index: &u32| &plan.blocks[*index as usize];
        plan.by_name = (0..plan.blocks.len() as u32).collect();
        plan.by_name.sort_unstable_by_key(|index| (&block(index).name, block(index).first));
        for [left, right] in plan.by_name.array_windows().map(|pair| pair.each_ref().map(block)) {
            if left.name == right.name && right.first < left.first + left.seats.len() as u32 {
                return Err(format!("there are two seats {}-{}", right.name, right.first));
            }
        }
        plan.blocks.shrink_to_fit();
        Ok(plan)
    }

    pub fn size(&self) -> u32 {
        self.blocks.last().map_or(0, |block| block.seats.end)
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn block_of(&self, seat: u32) -> &Block {
        &self.blocks[self.blocks.partition_point(|block| block.seats.end <= seat)]
    }

    pub fn type_of(&self, block: &Block) -> &Arc<str> {
        &self.types[usize::from(block.section)]
    }

    /// A type's index, and its seats.
    pub(super) fn section(&self, ticket_type: &str) -> Option<(u8, Range<u32>)> {
        let section = self.types.iter().position(|name| &**name == ticket_type)? as u8;
        let from = self.blocks.partition_point(|block| block.section < section);
        let to = self.blocks.partition_point(|block| block.section <= section);
        let blocks = &self.blocks[from..to];
        Some((section, blocks.first()?.seats.start..blocks.last()?.seats.end))
    }

    /// The seat that is called `name`, such as `A-7`.
    pub fn find(&self, name: &str) -> Option<u32> {
        let (row, digits) = name.rsplit_once('-')?;
        // One spelling for each seat, so that the database's unique key can rely on names.
        let is_plain = digits == "0" || digits.starts_with(|digit| matches!(digit, '1'..='9'));
        let number: u32 = digits.parse().ok().filter(|_| is_plain)?;
        let block = |index: &u32| &self.blocks[*index as usize];
        let past = (self.by_name)
            .partition_point(|index| (&*block(index).name, block(index).first) <= (row, number));
        let block = self.by_name[..past].last().map(block).filter(|block| &*block.name == row)?;
        block.seats.clone().nth((number - block.first) as usize)
    }

    pub fn name(&self, seat: u32) -> Arc<str> {
        let block = self.block_of(seat);
        format!("{}-{}", block.name, block.first + seat - block.seats.start).into()
    }
}
