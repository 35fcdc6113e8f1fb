//! Postgres as operators run it: with a standby, a pooler, other applications and limited roles.

mod addresses;
mod failover;
mod migrations;
mod monitoring;
mod neighbours;
mod pooler;
mod released;
mod site;
#[allow(dead_code, unused_imports, reason = "the service tests use the rest")]
#[path = "../service/support/mod.rs"]
mod support;
