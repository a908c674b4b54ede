//! The service inside an application's own server.

use axum::Router;
use axum::routing::get;
use sendoff_admin::{Access, Admin};
use sendoff_testkit::Backend;
use tokio::net::TcpListener;

use crate::rig::Rig;

#[tokio::test]
async fn it_works_under_any_path_and_leaves_the_rest_alone() {
    let rig = Rig::new(Backend::Sqlite).await;
    rig.save(["1:fine"]).await;
    let admin = Admin::new().with_outbox(rig.operations());
    let app = Router::new()
        .route("/api/v1/tables", get("the application's"))
        .nest_service(
            "/shops/{shop}/outbox",
            admin.with_access(Access::Loopback).start(),
        );
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |path: &str| client.get(format!("{base}{path}")).send().await.unwrap();
    let text = async |path: &str| get(path).await.text().await.unwrap();
    assert_eq!(text("/api/v1/tables").await, "the application's");
    assert_eq!(text("/shops/7/outbox/healthz").await, "ok\n");
    assert_eq!(
        text("/shops/7/outbox/api/v1/messages/1/payload").await,
        r#" "1:fine""#
    );
    assert!(
        text("/shops/7/outbox/nothing")
            .await
            .contains("no such route")
    );
    assert_eq!(text("/nothing").await, "");

    let page = get("/shops/7/outbox?a=1").await;
    assert_eq!(page.url().as_str(), format!("{base}/shops/7/outbox/?a=1"));
    assert!(page.text().await.unwrap().contains("<html"));
}
