//! The three, put together.

use std::sync::Arc;

use super::{backends::Backends, metrics::Metrics};
use crate::engine::Engine;

pub struct Shop {
    pub backends: Backends,
    pub metrics: Metrics,
    pub engine: Arc<Engine>,
}

impl Shop {
    pub fn new(backends: Backends, lab: bool) -> Arc<Self> {
        let metrics = Metrics::default();
        let engine = Engine::new(backends.store.clone(), lab, metrics.batch_size.clone());
        Arc::new(Self { backends, metrics, engine })
    }
}
