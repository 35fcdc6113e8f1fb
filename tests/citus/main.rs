//! `make test-citus`: what only a cluster can do, and then the service's tests again, on a coordinator
//! and two workers.

mod distributing;
mod moving;
mod workers;

#[allow(dead_code, unused_imports, reason = "other tests use the rest")]
#[path = "../postgres/site.rs"]
mod site;
#[allow(dead_code, unused_imports, reason = "other tests use the rest")]
#[path = "../service/support/mod.rs"]
mod support;

#[path = "../service/after_the_sale.rs"]
mod after_the_sale;
#[path = "../service/api.rs"]
mod api;
#[path = "../service/cases.rs"]
mod cases;
#[path = "../service/cases_racing.rs"]
mod cases_racing;
#[path = "../service/conformance.rs"]
mod conformance;
#[path = "../service/crowds.rs"]
mod crowds;
#[path = "../service/feed.rs"]
mod feed;
#[path = "../service/lifecycle.rs"]
mod lifecycle;
#[path = "../service/limits.rs"]
mod limits;
#[path = "../service/model.rs"]
mod model;
#[path = "../service/model_of_shows.rs"]
mod model_of_shows;
#[path = "../service/outages.rs"]
mod outages;
#[path = "../service/records.rs"]
mod records;
#[path = "../service/rules.rs"]
mod rules;
#[path = "../service/rules_of_shows.rs"]
mod rules_of_shows;
#[path = "../service/script.rs"]
mod script;
#[path = "../service/seats.rs"]
mod seats;
#[path = "../service/types.rs"]
mod types;
#[path = "../service/waitlist.rs"]
mod waitlist;
#[path = "../service/windows.rs"]
mod windows;
