//! The two ways in which each story is played.

use serde::{Deserialize, Serialize};

use crate::{shop::LockKind, strategy::SellFn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    Broken,
    Fixed,
}

impl Variant {
    pub(super) fn choose<T>(self, broken: T, fixed: T) -> T {
        match self {
            Self::Broken => broken,
            Self::Fixed => fixed,
        }
    }
}

impl std::fmt::Display for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The code that a variant's actors run inside their instances.
#[derive(Clone, Copy)]
pub enum Seller {
    /// A real strategy, by name.
    Strategy(&'static str),
    /// Code that only the lab has, and the distributed lock that it takes.
    Lab(Option<LockKind>, SellFn),
}
