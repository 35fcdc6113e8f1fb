//! What a cluster is to be made of.

use std::path::PathBuf;

use crate::{http::Tokens, shop::Server, strategy::Strategy};

#[derive(Clone)]
pub struct Plan {
    /// The `boxoffice` program that the instances run.
    pub binary: PathBuf,
    pub instances: usize,
    /// Postgres is started in any case.
    pub servers: Vec<Server>,
    /// Go on without those of `servers` that fail to start. `Cluster::failure` says why.
    pub optional: bool,
    /// Three ZooKeeper servers instead of one.
    pub ensemble: bool,
    /// A Citus coordinator with workers instead of one Postgres, and a distributed database.
    pub citus: bool,
    /// Where Postgres keeps its data, if that is to outlive the cluster.
    pub data_dir: Option<PathBuf>,
    /// For `boxoffice serve`.
    pub flags: Vec<String>,
    pub tokens: Tokens,
}

impl Plan {
    /// Lab instances, with Postgres alone.
    pub fn new(binary: impl Into<PathBuf>, instances: usize) -> Self {
        let flags = vec!["--lab".into()];
        Self {
            binary: binary.into(),
            instances,
            servers: Vec::new(),
            optional: false,
            ensemble: false,
            citus: false,
            data_dir: None,
            flags,
            tokens: Tokens::default(),
        }
    }

    /// Adds the servers that these strategies need.
    pub fn serving(mut self, strategies: &[&Strategy]) -> Self {
        self.servers.extend(strategies.iter().map(|strategy| strategy.needs));
        self
    }
}
