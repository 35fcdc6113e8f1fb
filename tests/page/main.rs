//! `boxoffice up`, its page in headless Chromium, and the reports.

mod browser;
mod failures;
mod race;
mod report;
mod screenshots;
mod step;
mod support;
mod up;
