//! The keys and messages of the Redis locks. No Redisson runs here: this checks its layout only.

use std::{collections::HashMap, time::Duration};

use boxoffice::{
    lock::{Lease, RedisLink},
    shop::LockKind,
};
use futures_util::StreamExt;
use redis::{FromRedisValue, cmd};

use crate::support::*;

async fn ask<T: FromRedisValue>(site: &Site, words: &[&str]) -> T {
    RedisLink::new(&site.address()).unwrap().command(cmd(words[0]).arg(&words[1..])).await.unwrap()
}

async fn holds(site: &Site) -> HashMap<String, u32> {
    ask(site, &["HGETALL", &site.name]).await
}

fn channel(site: &Site) -> String {
    format!("redisson_lock__channel:{{{}}}", site.name)
}

#[tokio::test]
async fn the_key_is_a_hash_of_owner_to_hold_count_that_expires() {
    let site = Site::new(LockKind::Redis).await;
    let first = site.take(Lease::default()).await;
    let owner = first.claim().owner.clone();
    assert_eq!(holds(&site).await, [(owner.clone(), 1)].into());
    assert!((20_000..=30_000).contains(&ask::<i64>(&site, &["PTTL", &site.name]).await));
    let second = first.reenter().await.unwrap().unwrap();
    assert_eq!(holds(&site).await, [(owner.clone(), 2)].into());
    first.release().await.unwrap();
    assert_eq!(holds(&site).await, [(owner, 1)].into());
    second.release().await.unwrap();
    assert!(!ask::<bool>(&site, &["EXISTS", &site.name]).await);
}

#[tokio::test]
async fn only_the_last_release_publishes_zero_on_redissons_channel() {
    let site = Site::new(LockKind::Redis).await;
    let tagged = format!("{{tag}}{}", site.name);
    for (name, channel) in
        [(&site.name, channel(&site)), (&tagged, format!("redisson_lock__channel:{tagged}"))]
    {
        let client = redis::Client::open(site.address()).unwrap();
        let mut listener = client.get_async_pubsub().await.unwrap();
        listener.subscribe(&channel).await.unwrap();
        let first = take(&site.locks, name, LONG).await;
        first.reenter().await.unwrap().unwrap().release().await.unwrap();
        ask::<()>(&site, &["PUBLISH", &channel, "one hold is left"]).await;
        first.release().await.unwrap();

        let payloads = listener.on_message().map(|message| message.get_payload().unwrap());
        let payloads: Vec<String> = soon("two messages", payloads.take(2).collect()).await;
        assert_eq!(payloads, ["one hold is left", "0"]);
    }
}

#[tokio::test]
async fn a_waiter_listens_on_the_channel_and_gets_the_lock_even_if_no_message_comes() {
    let site = Site::new(LockKind::Redis).await;
    // Another client's hold, which never expires, and which ends with no message.
    ask::<()>(&site, &["HSET", &site.name, "another-client:1", "1"]).await;
    let silent_release = async {
        until("a subscriber", async || {
            ask::<(String, u32)>(&site, &["PUBSUB", "NUMSUB", &channel(&site)]).await.1 == 1
        })
        .await;
        assert_eq!(holds(&site).await, [("another-client:1".into(), 1)].into());
        ask::<()>(&site, &["DEL", &site.name]).await;
    };
    let waiter = soon("the poll", site.locks.try_lock(&site.name, Duration::MAX, LONG));
    assert!(tokio::join!(waiter, silent_release).0.unwrap().is_some());
}

#[tokio::test]
async fn the_plain_lock_is_a_string_that_expires_and_the_two_kinds_exclude_each_other() {
    let (plain, hashed) = (Site::new(LockKind::RedisSetnx).await, Site::new(LockKind::Redis).await);
    let guard = plain.take(LONG).await;
    assert_eq!(ask::<String>(&plain, &["GET", &plain.name]).await, guard.claim().owner);
    assert!(ask::<i64>(&plain, &["PTTL", &plain.name]).await > 0);
    assert!(is_taken(&hashed.locks, &plain.name).await);
    let _guard = hashed.take(LONG).await;
    assert!(is_taken(&plain.locks, &hashed.name).await);
}

#[tokio::test]
async fn an_uncontended_acquire_and_release_are_one_request_each() {
    on(&[LockKind::Redis, LockKind::RedisSetnx], async |site| {
        let wire = site.wire().await;
        let before = wire.proxies[0].requests();
        take(&wire.locks, &site.name, LONG).await.release().await.unwrap();
        assert_eq!(wire.proxies[0].requests() - before, 2);
    })
    .await;
}
