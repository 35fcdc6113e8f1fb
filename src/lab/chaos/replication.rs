//! Postgres as production has it: a synchronous standby, an address that follows the primary, and
//! a pooler.

use std::time::Duration;

use tokio::time::sleep;

use crate::lab::{
    cluster::{Pooling, Process},
    proxy::Proxy,
};

pub struct Replication {
    pub standby: Process,
    /// Leads to whichever server is the primary.
    pub switch: Proxy,
}

impl Replication {
    /// Also gives the pooler in front of it.
    pub async fn start(primary: &Process) -> anyhow::Result<(Self, Process)> {
        let (standby, switch) =
            (Process::standby(primary).await?, Proxy::to(primary.port()).await?);
        let url = switch.in_front_of(&primary.url);
        let pooler = Process::pgbouncer(&url, Pooling::Transaction).await?;
        Ok((Self { standby, switch }, pooler))
    }

    /// The standby is down for `behind` first, so the primary dies with commits that only it has.
    pub async fn fail_over(
        &mut self,
        primary: &mut Process,
        behind: Duration,
    ) -> anyhow::Result<()> {
        self.standby.crash();
        sleep(behind).await;
        primary.crash();
        self.standby.restart().await?;
        self.standby.promote().await?;
        self.switch.lead_to(self.standby.port());
        std::mem::swap(primary, &mut self.standby);
        self.standby = Process::standby(primary).await?;
        Ok(())
    }
}
