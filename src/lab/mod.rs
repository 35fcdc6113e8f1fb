//! Everything that puts the service to the test. It drives real instances from outside, and its
//! verdicts come from its own reads.

pub mod api;
pub mod bench;
pub mod chaos;
pub mod cluster;
pub mod compare;
pub mod distance;
pub mod explore;
pub mod grade;
pub mod load;
pub mod moment;
pub mod proxy;
pub mod scenario;
pub mod stage;
pub mod table;
pub mod timeline;
pub mod web;
pub mod words;
