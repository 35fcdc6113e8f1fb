//! The `--strategy` flag.

use crate::strategy::{self, Strategy};

#[derive(clap::Args)]
pub struct Strategies {
    /// The strategies to run [default: all that can run]
    #[arg(long = "strategy", env = "BOXOFFICE_STRATEGY", num_args = 1.., value_delimiter = ',', value_name = "NAME", value_parser = strategy::find)]
    pub named: Vec<&'static Strategy>,
}

impl Strategies {
    pub fn or(
        &self,
        all: impl FnOnce() -> anyhow::Result<Vec<&'static Strategy>>,
    ) -> anyhow::Result<Vec<&'static Strategy>> {
        if self.named.is_empty() { all() } else { Ok(self.named.clone()) }
    }
}
