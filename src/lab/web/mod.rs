//! What the lab serves to a browser.

pub mod balancer;
