//! TLS to Postgres and Redis, with certificates from a private authority.

use std::{fs, net::TcpListener, path::Path, process::Command};

use boxoffice::lab::cluster::Process;

use crate::support::*;

/// Writes `NAME.key` and `NAME.crt`.
fn certify(folder: &Path, name: &str, options: &str) {
    let arguments = format!(
        "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
    );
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

    let mut cluster = start(plan(0, &[])).await;
    let mut db = connect(&cluster).await;
    for name in ["server.crt", "server.key"] {
        // Postgres writes the files itself, because it insists on owning its key.
        let lines = format!(
            "SELECT string_to_table('{}', E'\\n')",
            fs::read_to_string(file(name)).unwrap()
        );
        execute(&mut db, &format!("COPY ({lines}) TO PROGRAM 'umask 077; cat > {name}'")).await;
    }
    execute(&mut db, "ALTER SYSTEM SET ssl = on").await;
    cluster.postgres.restart().await.unwrap();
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
        let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                         WHERE application_name = 'boxoffice' AND client_port IS NOT NULL";
        assert!(connect(&cluster).await.query_one(encrypted, &[]).await.unwrap().get::<_, bool>(0));
    }
    for untrusted in [postgres("other.crt"), postgres("ca.crt").replace("127.0.0.1", "localhost")] {
        let refusal = Serve::spawn(&[("DATABASE_URL", &untrusted)]).refusal().await;
        assert!(refusal.contains("certificate"), "{refusal}");
    }
}
