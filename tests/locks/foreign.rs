//! Locks shared with real clients in another language, both ways.

use std::{path::Path, time::Duration};

use boxoffice::{lock::Release, shop::LockKind};

use crate::{support::*, zookeeper::queue};

struct Python(Program);

impl Python {
    fn lock(kind: &str, site: &Site) -> Self {
        let default = concat!(env!("CARGO_MANIFEST_DIR"), "/target/test-python/bin/python");
        let python = std::env::var("BOXOFFICE_TEST_PYTHON").unwrap_or_else(|_| {
            assert!(Path::new(default).exists(), "run `make test`, or set BOXOFFICE_TEST_PYTHON");
            default.into()
        });
        let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/locks/foreign_client.py");
        Self(Program::start(&[&python, client, kind, &site.address(), &site.name], &[]))
    }

    async fn can(&mut self, action: &str) -> bool {
        self.0.send(&format!("{action}\n")).await;
        self.0.line().await == "True"
    }
}

/// Each side keeps the other out, and gets the lock when the other lets go.
async fn take_turns(site: &Site, mut python: Python) {
    let ours = site.take(LONG).await;
    assert!(!python.can("try").await);
    let (theirs, released) = tokio::join!(python.can("wait"), ours.release());
    assert!(theirs && released.unwrap() == Release::Released);

    assert!(
        site.locks.try_lock(&site.name, Duration::from_millis(100), LONG).await.unwrap().is_none()
    );
    let (ours, released) = tokio::join!(site.take(LONG), python.can("release"));
    assert!(released && !python.can("try").await);
    assert_eq!(ours.release().await.unwrap(), Release::Released);
}

#[tokio::test]
async fn redis_py_and_our_redis_locks_exclude_each_other() {
    on(&[LockKind::Redis, LockKind::RedisSetnx], async |site| {
        take_turns(&site, Python::lock("redis", &site)).await;
    })
    .await;
}

#[tokio::test]
async fn kazoos_writer_and_reader_and_our_writer_exclude_each_other() {
    let site = Site::new(LockKind::Zookeeper).await;
    for kind in ["write", "read"] {
        take_turns(&site, Python::lock(kind, &site)).await;
    }
}

#[tokio::test]
async fn our_reader_shares_with_kazoos_reader_and_not_with_its_writer() {
    let site = Site::new(LockKind::Zookeeper).await;
    let read = async || site.locks.try_lock_shared(&site.name, NO_WAIT, LONG).await.unwrap();
    let (mut reader, mut writer) = (Python::lock("read", &site), Python::lock("write", &site));

    let ours = read().await.unwrap();
    assert!(!writer.can("try").await);
    assert!(reader.can("try").await);
    ours.release().await.unwrap();
    let ours = read().await.unwrap();
    assert!(reader.can("release").await);

    let release_once_it_waits = async {
        until("kazoo's node", async || queue(&site).await.len() == 2).await;
        ours.release().await.unwrap();
    };
    assert!(tokio::join!(writer.can("wait"), release_once_it_waits).0);
    assert!(read().await.is_none());
    assert!(writer.can("release").await);
    assert!(read().await.is_some());
}
