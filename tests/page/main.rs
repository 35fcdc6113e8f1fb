//! `boxoffice up`, its page in a headless browser, and the reports.

mod browser;
mod class;
mod driver;
mod failures;
mod frame;
mod phone;
mod proxy;
mod race;
mod report;
mod screenshots;
mod shop;
mod step;
mod support;
mod up;
