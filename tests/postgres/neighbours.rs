//! A database that is also another application's, and roles with few rights.

use crate::{site::*, support::*};

const LOCK: &str = "lock --backend postgres nightly -- true";

#[tokio::test]
async fn another_applications_migrations_are_left_alone() {
    let (cluster, mut db) = empty().await;
    let theirs = "CREATE TABLE _sqlx_migrations (
                      version bigint PRIMARY KEY, description text NOT NULL,
                      installed_on timestamptz NOT NULL DEFAULT now(), success boolean NOT NULL,
                      checksum bytea NOT NULL, execution_time bigint NOT NULL);
                  INSERT INTO _sqlx_migrations VALUES (20250101, 'users', now(), true, 'theirs', 0)";
    execute(&mut db, theirs).await;
    let versions = "SELECT array_agg(version) FROM _sqlx_migrations";

    succeeds(&cluster.postgres.url, LOCK).await;
    assert_eq!(value::<Vec<i64>>(&db, versions).await, [20250101]);
    assert_eq!(
        contents(&db, "public").await,
        ["_sqlx_migrations", "boxoffice_migrations", "locks"]
    );
    instance(&cluster.postgres.url, &[]).await;
    assert_eq!(value::<Vec<i64>>(&db, versions).await, [20250101]);
}

#[tokio::test]
async fn a_name_that_is_taken_leaves_nothing_and_the_remedy_works() {
    let (cluster, mut db) = empty().await;
    execute(&mut db, "CREATE TABLE jobs (title text); INSERT INTO jobs VALUES ('Usher')").await;
    let refusal = Serve::spawn(&[("DATABASE_URL", &cluster.postgres.url)]).refusal().await;
    assert_eq!(contents(&db, "public").await, ["jobs"]);
    assert!(refusal.contains(r#"relation "jobs" already exists"#), "{refusal}");

    let url = role(&cluster, &db, "the_role").await;
    execute(&mut db, &refusal[refusal.find("CREATE SCHEMA").unwrap()..]).await;
    does_everything(&instance(&url, &[]).await.1).await;
    assert_eq!(contents(&db, "public").await, ["jobs"]);
    assert_eq!(value::<String>(&db, "SELECT title FROM public.jobs").await, "Usher");
}

#[tokio::test]
async fn once_an_owner_has_migrated_row_rights_are_enough() {
    let (cluster, mut db) = empty().await;
    let owner = role(&cluster, &db, "boxoffice_owner").await;
    let seller = role(&cluster, &db, "boxoffice_seller").await;
    let manual = include_str!("../../docs/operations.md");
    let grants = manual.split("```sql").find(|block| block.contains("DEFAULT PRIVILEGES")).unwrap();
    execute(&mut db, grants.split("```").next().unwrap()).await;

    let refusal = Serve::spawn(&[("DATABASE_URL", &seller)]).refusal().await;
    assert!(refusal.contains("run `boxoffice migrate`"), "{refusal}");
    succeeds(&owner, "migrate --locks-only").await;
    assert_eq!(contents(&db, "boxoffice").await, ["boxoffice_migrations", "locks"]);
    succeeds(&seller, LOCK).await;

    succeeds(&owner, "migrate").await;
    does_everything(&instance(&seller, &[]).await.1).await;
    let again = boxoffice(&seller, "migrate --json").await;
    let said: serde_json::Value = serde_json::from_slice(&again.stdout).unwrap();
    let files = std::fs::read_dir("migrations").unwrap().flatten();
    let files = files.filter(|file| file.file_name() != "citus.sql").count();
    assert_eq!(said["version"], files, "every file is on the list in src/store/migrate.rs");
}
