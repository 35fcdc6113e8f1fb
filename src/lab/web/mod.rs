//! What the lab serves to a browser: the page at `/`, its files and routes under `/web/`, and the
//! API at every other path.
//!
//! The page has four views: `race`, `step`, `failures` and `shop`. The server draws the results of
//! the first three with `draw`, as it does for the [`report`], and the scripts in `assets/` put
//! them in place. The Shop is a client of the public API.

mod assets;
mod balancer;
mod class;
mod discover;
mod draw;
mod failures;
mod fleet;
mod race;
pub mod report;
mod role;
mod shop;
mod site;
mod step;
mod trouble;

pub use class::Class;
pub use fleet::Fleet;
pub use site::Site;
