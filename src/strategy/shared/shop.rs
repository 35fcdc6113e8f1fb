//! What all the sales and jobs of an instance share.

use std::sync::Arc;

use crate::{backends::Backends, engine::Engine, metrics::Metrics};

pub struct Shop {
    pub backends: Backends,
    pub metrics: Metrics,
    pub engine: Arc<Engine>,
}

impl Shop {
    pub fn new(backends: Backends, lab: bool) -> Arc<Self> {
        let metrics = Metrics::default();
        let engine = Engine::new(backends.store.batches.clone(), lab, metrics.batch_size.clone());
        Arc::new(Self { backends, metrics, engine })
    }
}
