//! The selling service, tested from outside on real instances and real servers.

mod support;

mod access;
mod after_the_sale;
mod api;
mod cases;
mod cases_racing;
mod conformance;
mod crowds;
mod feed;
mod gate;
mod guards;
mod lifecycle;
mod limits;
mod model;
mod model_of_shows;
mod observability;
mod openapi;
mod outages;
mod records;
mod rules;
mod rules_of_shows;
mod script;
mod seats;
mod tls;
mod types;
mod waitlist;
mod windows;
