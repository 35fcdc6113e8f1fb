//! The instances behind the page: launched by this program, or found at the URLs that it was given.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use hyper::Method;
use parking_lot::RwLock;
use tokio::time::{sleep, timeout};

use super::discover::discover;
use crate::{
    http::{Problem, StrategyInfo, Tokens},
    lab::{api::Api, cluster::Cluster},
    strategy::{self, Strategy},
};

const CHECK_AGAIN: Duration = Duration::from_secs(1);
/// Longer than an instance takes to give up on Postgres, so the two outages can be told apart.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than a reader of the feed can ask to wait.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(75);
/// How often the URLs are looked up again, to follow instances that come and go.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub struct Fleet {
    /// Never empty.
    instances: RwLock<Vec<Instance>>,
    urls: Vec<String>,
    /// Those that every instance can run.
    pub strategies: Vec<&'static Strategy>,
    pub tokens: Tokens,
    /// The servers, if this program launched them.
    pub cluster: Option<Cluster>,
}

#[derive(Clone)]
pub struct Instance {
    /// From 1.
    pub number: usize,
    pub api: Api,
    /// At the latest check.
    pub health: Health,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ready,
    /// It answers that it cannot use Postgres.
    Unready,
    Silent,
}

impl Fleet {
    pub async fn launched(cluster: Cluster) -> anyhow::Result<Self> {
        let fleet = Self::of(cluster.apis()?, cluster.plan.tokens.clone()).await?;
        Ok(Self { cluster: Some(cluster), ..fleet })
    }

    /// Each URL must lead to at least one lab instance.
    pub async fn attach(urls: Vec<String>, tokens: Tokens) -> anyhow::Result<Self> {
        let mut found = BTreeMap::new();
        for url in &urls {
            found.extend(discover(url, &tokens).await.context("cannot attach to --url")?);
        }
        Ok(Self { urls, ..Self::of(found.into_values().collect(), tokens).await? })
    }

    async fn of(apis: Vec<Api>, tokens: Tokens) -> anyhow::Result<Self> {
        let mut strategies = strategy::ALL.to_vec();
        for api in &apis {
            let offers: Vec<StrategyInfo> =
                api.get("/strategies").await.context("cannot list the strategies")?;
            strategies.retain(|one| offers.iter().any(|o| o.available && o.name == one.name));
        }
        let instances = RwLock::new(numbered(apis));
        Ok(Self { instances, urls: Vec::new(), strategies, tokens, cluster: None })
    }

    pub fn instances(&self) -> Vec<Instance> {
        self.instances.read().clone()
    }

    /// Those that answered the latest check or, if none did, all.
    pub fn promising(&self) -> Vec<Instance> {
        let (silent, others): (Vec<_>, _) =
            self.instances().into_iter().partition(|one| one.health == Health::Silent);
        if others.is_empty() { silent } else { others }
    }

    /// Those that answer now. Never empty.
    pub async fn answering(&self) -> anyhow::Result<Vec<Instance>> {
        let mut instances = self.check(self.promising()).await;
        instances.retain(|instance| instance.health != Health::Silent);
        ensure!(!instances.is_empty(), "no instance answers");
        Ok(instances)
    }

    pub fn strategy(&self, field: &str, name: &str) -> Result<&'static Strategy, Problem> {
        let found = strategy::find(name).map_err(|cause| Problem::invalid_field(field, cause))?;
        match self.strategies.iter().any(|offered| offered.name == found.name) {
            true => Ok(found),
            false => Err(Problem::invalid_field(field, format!("the instances cannot run {name}"))),
        }
    }

    /// Keeps the list of instances and their health current. Never returns.
    pub async fn follow(&self) {
        let check = async {
            loop {
                self.check(self.instances()).await;
                sleep(CHECK_AGAIN).await;
            }
        };
        let look = async {
            loop {
                sleep(LOOK_AGAIN).await;
                self.look_again().await;
            }
        };
        tokio::select! {
            () = check => {}
            () = look => {}
        }
    }

    async fn check(&self, instances: Vec<Instance>) -> Vec<Instance> {
        let check = |instance: Instance| async move {
            let asked = instance.api.call(Method::GET, "/readyz", None);
            let health = match timeout(CHECK_TIMEOUT, asked).await {
                Ok(Ok(reply)) if reply.status.is_success() => Health::Ready,
                Ok(Ok(_)) => Health::Unready,
                _ => Health::Silent,
            };
            let (mut all, url) = (self.instances.write(), instance.api.url());
            all.iter_mut().filter(|one| one.api.url() == url).for_each(|one| one.health = health);
            Instance { health, ..instance }
        };
        join_all(instances.into_iter().map(check)).await
    }

    async fn look_again(&self) {
        let found = join_all(self.urls.iter().map(|url| discover(url, &self.tokens))).await;
        let found: BTreeMap<_, _> = found.into_iter().flatten().flatten().collect();
        let mut instances = self.instances.write();
        let is_same = found.values().map(Api::url).eq(instances.iter().map(|one| one.api.url()));
        if !found.is_empty() && !is_same {
            *instances = numbered(found.into_values().collect());
        }
    }
}

fn numbered(apis: Vec<Api>) -> Vec<Instance> {
    let instance = |(api, number): (Api, _)| Instance {
        number,
        api: api.separate(ANSWER_TIMEOUT),
        health: Health::Ready,
    };
    apis.into_iter().zip(1..).map(instance).collect()
}
