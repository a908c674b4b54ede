//! The steps of docs/guides/move-from-sqs.md, against moto.

use sendoff_testkit::{Backend, Moto};

use crate::support::Project;

const GUIDE: &str = include_str!("../../../../docs/guides/move-from-sqs.md");
const QUEUE_URL: &str = "https://sqs.ap-northeast-2.amazonaws.com/123456789012/files.fifo";

fn block(language: &str) -> &'static str {
    let (_, rest) = GUIDE.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[tokio::test]
#[ignore = "needs MySQL and moto; run scripts/test"]
async fn the_guides_insert_reaches_the_queue_as_the_call_did() {
    let moto = Moto::from_env();
    let queue = moto.create_queue("files.fifo").await;
    assert!(block("toml").contains(QUEUE_URL));
    let (mut project, db) =
        Project::migrated(Backend::MySql, &block("toml").replace(QUEUE_URL, &queue)).await;
    project.set("AWS_REGION", Moto::REGION);
    db.execute(block("sql")).await;
    project.run("run --until-empty").await.succeeds();

    let [message] = &moto.receive_all(&queue).await[..] else {
        panic!("the queue must have one message");
    };
    assert_eq!(message.body, r#"{"fileId": 42}"#);
    assert_eq!(message.group_id.as_deref(), Some("FILE:42"));
    assert_eq!(project.status().await["completed"], 1);
}
