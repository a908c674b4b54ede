//! Each option in the database's URL is honoured, or refused by name.

use sendoff_testkit::{Authority, Backend, TestDatabase};

use crate::support::{CONSOLE, Outcome, Project, column, insert};

async fn check(url: &str) -> Outcome {
    let mut project = Project::new();
    project.write("empty.pem", "");
    project.set("SENDOFF_DATABASE", url);
    project.run("migrate --print").await
}

#[tokio::test]
async fn another_drivers_option_is_refused_with_our_spelling() {
    for (scheme, checked) in [("mysql", "verify_identity"), ("postgres", "verify-full")] {
        let ours = format!("ssl-mode={checked}");
        for (options, problem, remedy) in [
            ("sslaccept=strict", "\"sslaccept\"", ours.as_str()),
            ("tls=true", "\"tls\"", &ours),
            ("ssl=true", "\"ssl\"", &ours),
            ("verifyServerCertificate=true", "\"verifyServer", &ours),
            ("token=hunter2", "\"token\"", "remove it"),
            ("sslmode=hunter2", "ssl-mode", checked),
            ("sslmode=require&ssl-mode=disable", "twice", "remove one"),
            ("sslcert=ca.pem", "ssl-cert", "CA goes in ssl-ca"),
            ("sslmode=verify-ca", "any public certificate", &ours),
            ("sslmode=disable&ssl-ca=empty.pem", "ssl-ca", "remove one"),
            ("ssl-ca=absent.pem", "absent.pem", "name a PEM file"),
            ("ssl-ca=empty.pem", "no certificate", "name a PEM file"),
        ] {
            let refused = check(&format!("{scheme}://app@127.0.0.1/shop?{options}")).await;
            refused.exits(2).says(problem).says(remedy).hides("hunter2");
        }
        let pool = "connection_limit=5&pool_timeout=10&maxPoolSize=3";
        check(&format!("{scheme}://app@127.0.0.1/shop?{pool}"))
            .await
            .succeeds();
    }
}

#[tokio::test]
async fn an_oversized_ca_file_is_refused() {
    let certificate = Authority::create("ca").read("ca.pem");
    let mut project = Project::new();
    project.set(
        "SENDOFF_DATABASE",
        "mysql://app@127.0.0.1/shop?ssl-ca=ca.pem",
    );
    project.write("ca.pem", &certificate);
    project.run("migrate --print").await.succeeds();

    project.write("ca.pem", certificate + &"\n".repeat(1 << 20));
    let refused = project.run("migrate --print").await;
    refused.exits(2).says("ca.pem").says("over 1 MiB");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn the_tables_go_into_the_schema_that_is_named() {
    for (option, schema) in [
        ("schema=Billing%20EU", "Billing EU"),
        ("currentSchema=billing", "billing"),
        ("options=-c%20search_path%3Dbilling", "billing"),
    ] {
        let db = TestDatabase::create(Backend::Postgres).await;
        db.execute(format!("CREATE SCHEMA \"{schema}\"")).await;
        let mut project = Project::with_config(CONSOLE);
        project.set("SENDOFF_DATABASE", format!("{}?{option}", db.url()));
        project.run("migrate").await.succeeds();
        let sql = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'outbox%'";
        assert_eq!(column(&db, sql).await, [schema]);
        insert(&db, &format!("\"{schema}\".outbox"), "42", "{}").await;
        let run = project.run("run --until-empty").await;
        assert_eq!(run.succeeds().messages().len(), 1);
    }
}

mod a_narrow_character_set_changes_no_payload {
    use sendoff_testkit::backend_test;

    backend_test!(deliver, mysql, MySql, "needs MySQL; run scripts/test");
    backend_test!(deliver, mariadb, MariaDb, "needs MariaDB; run scripts/test");
}

async fn deliver(backend: Backend) {
    let (mut project, db) = Project::migrated(backend, CONSOLE).await;
    for options in ["charset=utf8", "charset=latin1&collation=latin1_bin"] {
        project.set("SENDOFF_DATABASE", format!("{}?{options}", db.url()));
        insert(&db, "outbox", "42", r#""한😀""#).await;
        let send = "send --aggregate-type A --aggregate-id 1 --event-type E --payload \"한😀\"";
        project.run(send).await.succeeds();
        let messages = project.run("run --until-empty").await.succeeds().messages();
        let payloads: Vec<_> = messages.iter().map(|m| &m["payload"]).collect();
        assert_eq!(payloads, ["한😀", "한😀"]);
    }
}
