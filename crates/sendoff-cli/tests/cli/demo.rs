use rustix::process::Signal;

use crate::support::{Process, Project};

#[tokio::test]
async fn it_shows_a_rollback_and_a_retry_and_checks_the_result() {
    let mut project = Project::with_config("this is not read");
    std::fs::create_dir(project.path("tmp")).unwrap();
    project.set("TMPDIR", project.path("tmp").display().to_string());

    let outcome = project.run("demo --messages 6").await;
    outcome.succeeds().hides("WRONG");
    outcome.prints("shop       order 2     ORDER_CREATED  rolled back");
    outcome.hides("warehouse  order 2 ");
    let (_, retry) = outcome
        .stdout
        .split_once("order 3     ORDER_CREATED  refused")
        .unwrap();
    let (_, rest) = retry
        .split_once("order 3     ORDER_CREATED  received on attempt 2")
        .unwrap();
    assert!(
        rest.contains("order 3     ORDER_PAID     received"),
        "{outcome:#?}"
    );
    outcome.prints("committed 6 messages and rolled back 1. The warehouse refused 1 request.");
    outcome.prints("ok     6 of 6 arrived, with 0 duplicates");
    assert_eq!(outcome.stderr, "");
    assert_eq!(std::fs::read_dir(project.path("tmp")).unwrap().count(), 0);
}

#[tokio::test]
async fn ctrl_c_ends_it_with_everything_delivered() {
    let project = Project::new();
    let mut demo = project.start("demo");
    demo.printed("refused with HTTP 500").await;
    demo.signal(Signal::INT);
    let outcome = demo.finish().await;
    outcome
        .succeeds()
        .prints("received on attempt 2")
        .prints("are COMPLETED")
        .hides("WRONG");
}

#[tokio::test]
async fn its_directory_serves_the_other_commands() {
    let mut project = Project::new();
    let dir = "데모 100%? ${x}";
    let demo =
        |project: &Project| Process::start(project.command("demo --messages 300 --dir").arg(dir));
    let outcome = demo(&project).finish().await;
    outcome.succeeds().prints("ok     300 of 300 arrived");
    outcome
        .prints("rolled back: ")
        .prints("received on attempt 2");
    assert!(outcome.stdout.lines().count() < 60, "{}", outcome.stdout);

    project.set("SENDOFF_CONFIG", format!("{dir}/sendoff.toml"));
    assert_eq!(project.status().await["completed"], 300);
    let send = "send --aggregate-type ORDER --aggregate-id 1 --event-type RETURNED --payload {}";
    project.run(send).await.succeeds();
    project
        .run("run --until-empty")
        .await
        .succeeds()
        .prints("RETURNED");

    demo(&project)
        .finish()
        .await
        .exits(1)
        .says("choose another --dir");
    assert_eq!(project.status().await["completed"], 301);
}
