//! One trace from the producer, through the program, to the receiver.

use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, context::FutureExt};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prost::Message as _;
use sendoff::{Message, Outbox};
use sendoff_testkit::{Backend, Receiver, Reply, TestDatabase};

use crate::support::{CONSOLE, Project, closed_port, insert, webhook};

/// Enqueues within a new span, and returns the trace id and the span id.
async fn produce(db: &TestDatabase) -> (String, String) {
    let tracer = SdkTracerProvider::builder().build().tracer("shop");
    let context = Context::new().with_span(tracer.start("checkout"));
    let pool = sqlx::SqlitePool::connect(db.url()).await.unwrap();
    let (outbox, mut tx) = (Outbox::new(pool.clone()), pool.begin().await.unwrap());
    let saved = outbox.enqueue(&mut tx, Message::new("ORDER", "42", "PAID", "{}"));
    saved.with_context(context.clone()).await.unwrap();
    tx.commit().await.unwrap();
    let span = context.span().span_context().clone();
    (span.trace_id().to_string(), span.span_id().to_string())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn each_attempt_is_a_span_between_the_producers_and_the_receivers() {
    let mut statuses = [400, 200].into_iter();
    let receiver = Receiver::start(move |_| Reply::status(statuses.next().unwrap_or(200))).await;
    let collector = Receiver::accepting().await;
    let toml = webhook(&receiver.url()) + "\nretry.initial_backoff = '1ms'";
    let (mut project, db) = Project::migrated(Backend::Sqlite, &toml).await;
    let (trace, producer) = produce(&db).await;
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    project.set("OTEL_EXPORTER_OTLP_HEADERS", "x-team=shop");
    project.run("run --until-empty").await.succeeds();

    let mut spans = Vec::new();
    for request in collector.accepted() {
        assert!(request.target.ends_with("/v1/traces") && request.header("x-team") == Some("shop"));
        let export = ExportTraceServiceRequest::decode(&request.body[..]).unwrap();
        let scopes = export
            .resource_spans
            .into_iter()
            .flat_map(|resource| resource.scope_spans);
        spans.extend(scopes.flat_map(|scope| scope.spans));
    }
    let is_error = spans
        .iter()
        .map(|span| span.status.as_ref().is_some_and(|status| status.code == 2));
    assert_eq!(Vec::from_iter(is_error), [true, false]);
    for (span, request) in spans.iter().zip(receiver.requests()) {
        assert_eq!(
            (hex(&span.trace_id), hex(&span.parent_span_id)),
            (trace.clone(), producer.clone())
        );
        assert_eq!(
            request.header("traceparent").unwrap(),
            format!("00-{trace}-{}-01", hex(&span.span_id))
        );
    }
}

#[tokio::test]
async fn without_an_exporter_the_producers_span_is_passed_on() {
    let (project, db) = Project::migrated(Backend::Sqlite, CONSOLE).await;
    let (trace, producer) = produce(&db).await;
    let sent = project.run("run --until-empty").await.succeeds().messages();
    assert_eq!(
        sent[0]["headers"]["traceparent"],
        format!("00-{trace}-{producer}-01")
    );
}

#[tokio::test]
async fn a_collector_that_is_down_is_reported() {
    let (mut project, db) = Project::migrated(Backend::Sqlite, CONSOLE).await;
    let (_socket, address) = closed_port();
    insert(&db, "outbox", "1", "{}").await;
    project.set(
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        format!("http://{address}/hunter2"),
    );
    let outcome = project.run("run --until-empty").await;
    assert_eq!(
        outcome
            .succeeds()
            .says("cannot export traces")
            .hides("hunter2")
            .messages()
            .len(),
        1
    );
}

#[tokio::test]
async fn a_variable_that_cannot_be_followed_costs_the_spans_and_no_message() {
    let collector = Receiver::accepting().await;
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "no url"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
    ] {
        let (mut project, db) = Project::migrated(Backend::Sqlite, CONSOLE).await;
        insert(&db, "outbox", "1", "{}").await;
        project.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
        project.set(name, value);
        let outcome = project.run("run --until-empty").await;
        outcome.succeeds().says("cannot export traces").says(name);
        assert_eq!(outcome.messages().len(), 1);
    }
    assert_eq!(collector.connections(), 0);
}

#[tokio::test]
async fn compression_gets_a_warning_and_the_spans_go_without() {
    let collector = Receiver::accepting().await;
    let (mut project, db) = Project::migrated(Backend::Sqlite, CONSOLE).await;
    insert(&db, "outbox", "1", "{}").await;
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    project.set("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    let outcome = project.run("run --until-empty").await;
    outcome.succeeds().says("without compression");
    assert_eq!(collector.requests()[0].header("content-encoding"), None);
}
