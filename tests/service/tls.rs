//! TLS to Postgres and Redis, with certificates from a private authority.

use std::{fs, net::TcpListener, path::Path, process::Command};

use boxoffice::{
    lab::cluster::{Cluster, Process},
    store::{Patience, Pool},
};

use x509_cert::{
    Certificate, Version,
    der::{Decode, Encode},
};

use crate::support::*;

/// Writes `NAME.key` and `NAME.crt`.
fn certify(folder: &Path, name: &str, options: &str) {
    openssl(
        folder,
        &format!(
            "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        ),
    );
}

/// Like `certify`, for X.509 version 1, which Citus and older guides make and OpenSSL no longer
/// does: a version 3 certificate, less its version and its extensions. Its signature no longer
/// fits, which only an authority's would have to.
fn certify_version_1(folder: &Path, name: &str) {
    certify(folder, name, "-outform DER");
    let file = folder.join(format!("{name}.crt"));
    let mut certificate = Certificate::from_der(&fs::read(&file).unwrap()).unwrap();
    certificate.tbs_certificate.version = Version::V1;
    certificate.tbs_certificate.extensions = None;
    fs::write(folder.join("old.der"), certificate.to_der().unwrap()).unwrap();
    openssl(folder, &format!("x509 -inform DER -in old.der -out {name}.crt"));
}

/// Postgres writes each file itself, because it insists on owning its key.
async fn hand_to_postgres(cluster: &Cluster, name: &str, text: &str) {
    let lines = format!("SELECT string_to_table('{text}', E'\\n')");
    let copy = format!("COPY ({lines}) TO PROGRAM 'umask 077; cat > {name}'");
    execute(&mut connect(cluster).await, &copy).await;
}

/// A Postgres that has TLS on, with `NAME.crt`.
async fn postgres_as(folder: &Path, name: &str) -> Cluster {
    let mut cluster = start(plan(0, &[])).await;
    for part in ["crt", "key"] {
        let text = fs::read_to_string(folder.join(format!("{name}.{part}"))).unwrap();
        hand_to_postgres(&cluster, &format!("server.{part}"), &text).await;
    }
    execute(&mut connect(&cluster).await, "ALTER SYSTEM SET ssl = on").await;
    cluster.postgres.restart().await.unwrap();
    cluster
}

async fn sells_over_tls(cluster: &Cluster, url: &str) {
    println!("{url}");
    let serve = Serve::spawn(&[("DATABASE_URL", url)]);
    let show = Show::on(vec![serve.api(None).await], "batch", 1).await;
    assert_eq!(show.buy(0, "ana", 1).await.outcome(), "placed");
    assert_encrypted(cluster).await;
}

async fn assert_encrypted(cluster: &Cluster) {
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE application_name = 'boxoffice' AND client_port IS NOT NULL";
    assert!(connect(cluster).await.query_one(encrypted, &[]).await.unwrap().get::<_, bool>(0));
}

async fn assert_refused(url: &str, cause: &str) {
    let refusal = Serve::spawn(&[("DATABASE_URL", url)]).refusal().await;
    assert!(refusal.contains(cause), "{url}: {refusal}");
}

fn openssl(folder: &Path, arguments: &str) {
    let made =
        Command::new("openssl").current_dir(folder).args(arguments.split_whitespace()).output();
    let made = made.expect("this test needs the openssl command");
    assert!(made.status.success(), "{made:?}");
}

#[tokio::test]
async fn servers_are_trusted_only_by_their_authority_and_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    certify(folder.path(), "ca", "");
    certify(folder.path(), "other", "");
    let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    certify(folder.path(), "server", signed);

    let cluster = postgres_as(folder.path(), "server").await;
    let postgres = |authority: &str| {
        cluster
            .postgres
            .url
            .replace("disable", &format!("verify-full&sslrootcert={}", file(authority)))
    };

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (certificate, key) = (file("server.crt"), file("server.key"));
    let settings = format!(
        "tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no"
    );
    let server = Process::redis(&settings).await.unwrap();
    let redis = server
        .url
        .replace("redis:", "rediss:")
        .replace(&format!(":{}", server.port()), &format!(":{port}"));

    for (authority, outcome) in [("ca.crt", "placed"), ("other.crt", "unavailable")] {
        let (postgres, authority) = (postgres("ca.crt"), file(authority));
        let serve = Serve::spawn(&[
            ("DATABASE_URL", &postgres),
            ("REDIS_URL", &redis),
            ("SSL_CERT_FILE", &authority),
        ]);
        let reply =
            Show::on(vec![serve.api(None).await], "redis-lock", 1).await.buy(0, "ana", 1).await;
        assert_eq!(reply.outcome(), outcome, "{reply:?}");
        assert!(reply.status == 201 || reply.detail().contains("certificate"), "{reply:?}");
        assert_encrypted(&cluster).await;
    }
    let other_name = postgres("ca.crt").replace("127.0.0.1", "localhost");
    assert_refused(&other_name, "certificate").await;
    sells_over_tls(&cluster, &other_name.replace("verify-full", "verify-ca")).await;
    for mode in ["verify-full", "verify-ca", "require"] {
        assert_refused(&postgres("other.crt").replace("verify-full", mode), "certificate").await;
    }
}

#[tokio::test]
async fn a_version_1_certificate_serves_as_it_does_for_psql() {
    let folder = tempfile::tempdir().unwrap();
    certify_version_1(folder.path(), "localhost");
    certify(folder.path(), "other", "");
    let mut cluster = postgres_as(folder.path(), "localhost").await;
    let url = cluster.postgres.url.replace("sslmode=disable", "").replace("127.0.0.1", "localhost");
    let trusting = |name: &str| {
        format!("{url}sslmode=verify-full&sslrootcert={}/{name}.crt", folder.path().display())
    };
    sells_over_tls(&cluster, &url).await;
    sells_over_tls(&cluster, &trusting("localhost")).await;
    assert_refused(&trusting("localhost").replace("@localhost", "@127.0.0.1"), "certificate").await;
    assert_refused(&trusting("other"), "reissue the server's certificate").await;

    execute(&mut connect(&cluster).await, "ALTER SYSTEM SET ssl_max_protocol_version = 'TLSv1.2'")
        .await;
    cluster.postgres.restart().await.unwrap();
    sells_over_tls(&cluster, &format!("{url}sslmode=require&channel_binding=require")).await;
}

#[tokio::test]
async fn a_statement_that_is_given_up_is_cancelled_over_tls() {
    let folder = tempfile::tempdir().unwrap();
    certify(folder.path(), "server", "");
    let cluster = postgres_as(folder.path(), "server").await;
    let pool = Pool::new(&cluster.postgres.url.replace("disable", "require"), 1, Patience::Brief);
    let slept = pool.unwrap().get().await.unwrap().read("SELECT pg_sleep(600)", &[]).await;
    assert!(slept.is_err());
    let db = connect(&cluster).await;
    let sleepers = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("it has stopped", async || db.query(sleepers, &[]).await.unwrap().is_empty()).await;
}

#[tokio::test]
async fn a_client_certificate_logs_in_and_the_weak_modes_take_what_the_server_allows() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    certify(folder.path(), "ca", "");
    certify(folder.path(), "ana", "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE");
    let mut cluster = postgres_as(folder.path(), "ca").await;
    let rules =
        "hostssl all ana all cert\nhostnossl all ben all trust\nhost all boxoffice all trust";
    hand_to_postgres(&cluster, "pg_hba.conf", rules).await;
    let mut db = connect(&cluster).await;
    execute(&mut db, "CREATE USER ana SUPERUSER; CREATE USER ben SUPERUSER").await;
    execute(&mut db, "ALTER SYSTEM SET ssl_ca_file = 'server.crt'").await;
    cluster.postgres.restart().await.unwrap();

    let url =
        |user: &str| format!("postgres://{user}@127.0.0.1:{}/postgres", cluster.postgres.port());
    let certified =
        format!("{}?sslcert={}&sslkey={}", url("ana"), file("ana.crt"), file("ana.key"));
    assert_refused(&url("ana"), "client certificate").await;
    sells_over_tls(&cluster, &certified).await;
    sells_over_tls(&cluster, &format!("{certified}&sslmode=allow")).await;
    Serve::spawn(&[("DATABASE_URL", &url("ben"))]).api(None).await;
    assert_refused(&format!("{}?sslmode=require", url("ben")), "pg_hba.conf").await;
}
