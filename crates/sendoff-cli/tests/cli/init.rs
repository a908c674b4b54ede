use crate::support::Project;

#[tokio::test]
async fn the_file_works_unedited_with_the_commands_that_it_suggests() {
    let project = Project::new();
    project
        .run("init")
        .await
        .succeeds()
        .prints("Wrote sendoff.toml");
    project.run("migrate").await.succeeds();
    let flags = "--aggregate-type ORDER --aggregate-id 42 --event-type ORDER_CREATED";
    let sent = project
        .run(&format!(r#"send {flags} --payload {{"orderId":42}}"#))
        .await;

    let [message] = project
        .run("run --until-empty")
        .await
        .succeeds()
        .messages()
        .try_into()
        .unwrap();
    assert_eq!(message["message_id"], sent.succeeds().stdout.trim());
    assert_eq!(message["payload"]["orderId"], 42);
}

#[tokio::test]
async fn the_keys_in_its_comments_are_right() {
    let mut project = Project::new();
    project.run("init").await.succeeds();
    let written = std::fs::read_to_string(project.path("sendoff.toml")).unwrap();
    let lines = written.lines().map(|line| match line.strip_prefix("# ") {
        Some(setting) if setting.starts_with('[') || setting.contains(" = ") => setting,
        _ => line,
    });
    let uncommented = lines.collect::<Vec<_>>().join("\n");
    assert!(uncommented.contains("\n[relay]\nlease = "));

    project.write("sendoff.toml", uncommented);
    project.set("DB_PASSWORD", "x");
    project.set("BILLING_SECRET", crate::support::SECRET);
    project.run("migrate --print").await.succeeds();
}

#[tokio::test]
async fn a_file_is_never_overwritten() {
    let project = Project::with_config("# mine");
    project
        .run("init")
        .await
        .exits(1)
        .says("sendoff.toml already exists");
    assert_eq!(
        std::fs::read(project.path("sendoff.toml")).unwrap(),
        b"# mine"
    );

    project.run("init --config other.toml").await.succeeds();
    assert!(project.path("other.toml").exists());
    project
        .run("init --config no/such.toml")
        .await
        .exits(1)
        .says("cannot write no/such.toml");
}
