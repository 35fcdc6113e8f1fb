//! A flash sale against running instances, and its audit.
//!
//! A workload has three parts. The generator in `visit` turns a `profile` and its `goods` into what
//! each buyer will do. The `client` does it and writes the `history`, at the pace that the `crowd`
//! sets. `check` holds that history against what is `stored`. A `sale` runs them all, into a `row`.

pub mod check;
mod client;
mod crowd;
pub mod goods;
pub mod history;
mod profile;
mod row;
mod sale;
pub mod stored;
mod visit;

pub use goods::Goods;
pub use history::History;
pub use profile::Profile;
pub use row::Row;
pub use sale::FlashSale;
