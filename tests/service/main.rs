//! The selling service, tested from outside on real instances and real servers.

mod support;

mod access;
mod api;
mod cases;
mod cases_racing;
mod conformance;
mod gate;
mod lifecycle;
mod limits;
mod model;
mod observability;
mod outages;
mod rules;
mod tls;
