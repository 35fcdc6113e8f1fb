//! The ways to name a server that psql accepts.

use std::fs;

use boxoffice::lab::{
    cluster::Process,
    proxy::{Network, Proxy},
};
use tokio::net::{TcpStream, UnixListener};

use crate::{site::*, support::*};

const PASSWORD: &str = r"p@ss:w/rd+ '\?";
const ENCODED: &str = "p%40ss%3Aw%2Frd+%20'%5C%3F";

#[tokio::test]
async fn every_form_of_address_works() {
    let (cluster, mut db) = empty().await;
    let port = cluster.postgres.port();
    execute(&mut db, &format!("CREATE ROLE ana SUPERUSER LOGIN PASSWORD $${PASSWORD}$$")).await;

    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().to_str().unwrap();
    let socket = UnixListener::bind(folder.path().join(".s.PGSQL.5432")).unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = socket.accept().await {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    let filed = PASSWORD.replace('\\', r"\\").replace(':', r"\:");
    let passwords = format!("# comment\n*:*:*:ben:wrong\n127.0.0.1:{port}:*:ana:{filed}\n");
    fs::write(folder.path().join(".pgpass"), passwords).unwrap();
    let services = format!(
        "[other]\nport=1\n[shop]\nhost=127.0.0.1\nport={port}\nuser=ana\ndbname=postgres\n"
    );
    fs::write(folder.path().join(".pg_service.conf"), services).unwrap();

    let (port, quoted) = (port.to_string(), PASSWORD.replace('\\', r"\\").replace('\'', r"\'"));
    let variables =
        [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "ana"), ("PGPASSWORD", PASSWORD)];
    for (address, environment) in [
        (format!("postgresql://ana:{ENCODED}@127.0.0.1:{port}/postgres"), &[][..]),
        (format!("postgresql://ana@/postgres?host={home}&password={ENCODED}&sslmode=require"), &[]),
        (format!("postgresql://ana:{ENCODED}@{}/postgres", home.replace('/', "%2F")), &[]),
        (format!("postgresql://ana:{ENCODED}@db.invalid:{port}/postgres?hostaddr=127.0.0.1"), &[]),
        (format!("host=127.0.0.1 port = {port} user=ana password='{quoted}' dbname=postgres"), &[]),
        ("postgres:///postgres".into(), &variables),
        (format!("postgres://ana@127.0.0.1:{port}/postgres"), &[("HOME", home)]),
        ("service=shop".into(), &[("HOME", home)]),
    ] {
        println!("{address}");
        let serve = Serve::spawn(&[&[("DATABASE_URL", &*address)], environment].concat());
        let show = Show::on(vec![serve.api(None).await], "batch", 1).await;
        assert_eq!(show.buy(0, "ana", 1).await.outcome(), "placed");
    }
}

#[tokio::test]
async fn server_options_reach_the_server_and_no_option_is_ignored_in_silence() {
    let (cluster, mut db) = empty().await;
    execute(&mut db, "CREATE SCHEMA one; CREATE SCHEMA two").await;
    let url = &cluster.postgres.url;
    for (schema, option) in
        [("one", "options=-c+search_path%3Done"), ("two", "options[search_path]=two")]
    {
        let serve = Serve::spawn(&[("DATABASE_URL", &format!("{url}&{option}&sslmod=s3cret"))]);
        serve.api(None).await;
        assert!(contents(&db, schema).await.contains(&"events".into()));
        assert!(serve.log().contains("`sslmod`") && !serve.log().contains("s3cret"));
    }
    for (option, cause) in [
        ("channel_binding=require", "channel binding"), // there is no TLS to bind to
        ("sslmode=verify", "sslmode must be"),
        ("sslmode=require", "does not support TLS"),
        ("target_session_attrs=standby", "cannot sell"),
        ("connect_timeout=soon", "connect_timeout"),
    ] {
        let refusal = Serve::spawn(&[("DATABASE_URL", &format!("{url}&{option}"))]).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn of_several_hosts_the_one_that_takes_writes_is_used() {
    let (mut cluster, _) = empty().await;
    let standby = Process::standby(&cluster.postgres).await.unwrap();
    let silent = Proxy::to(cluster.postgres.port()).await.unwrap();
    silent.set(Network::Silent);
    let others = format!("@127.0.0.1:{},127.0.0.1:{},", silent.port, standby.port());
    let (_instance, api) = instance(&cluster.postgres.url.replace('@', &others), &[]).await;
    let show = Show::on(vec![api], "batch", 2).await;
    assert_eq!(show.buy(0, "ben", 1).await.outcome(), "placed");
    let refusal = Serve::spawn(&[("DATABASE_URL", &standby.url)]).refusal().await;
    assert!(refusal.contains("must name the primary"), "{refusal}");

    cluster.postgres.crash();
    silent.set(Network::Cut);
    standby.promote().await.unwrap();
    assert_eq!(show.buy_patiently(0, "key").await.status, 201);
    assert_eq!(show.counts().await, (0, 0, 2));
}
