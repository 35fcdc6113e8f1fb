//! The Step view: two buyers want the last ticket, and the learner decides who moves next.

mod game;
mod routes;
mod story;

pub use routes::Games;
