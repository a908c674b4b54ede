//! OpenTelemetry traces. These tests are a separate binary, because the tracer is global to the
//! process.

use std::sync::{Arc, Mutex};

use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use sendoff::testing::{Snapshot, drain_for};
use sendoff::{Context, Event, Failure, ManualClock, Message, Outbox, limits};
use tracing::{Instrument, info_span};
use tracing_subscriber::layer::SubscriberExt;

#[derive(Clone, Debug, Default)]
struct Kept(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Kept {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Paid {}

impl Event for Paid {
    const AGGREGATE_TYPE: &str = "ORDER";
    const EVENT_TYPE: &str = "PAID";

    fn aggregate_id(&self) -> String {
        "42".to_owned()
    }
}

#[tracing::instrument(skip_all)]
async fn ship(_: Paid, context: Context) -> Result<(), Failure> {
    match context.attempt() {
        1 => Err("the warehouse is busy".into()),
        _ => Ok(()),
    }
}

#[tokio::test]
async fn a_trace_goes_from_enqueue_through_each_attempt_into_the_handler() {
    let kept = Kept::default();
    let provider = SdkTracerProvider::builder()
        .with_simple_exporter(kept.clone())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    opentelemetry::global::set_tracer_provider(provider);

    let pool = sqlx::SqlitePool::connect("sqlite::memory:").await.unwrap();
    let clock = ManualClock::new(std::time::SystemTime::now());
    let outbox = Outbox::new(pool.clone()).with_clock(clock);
    outbox.migrate().await.unwrap();

    // A message keeps a trace that it already has, and is not refused if its headers have no room
    // for one.
    let other = || Message::new("ORDER", "7", "OTHER", "{}");
    let full = (0..limits::HEADER_COUNT).fold(other(), |message, n| {
        message.with_header(n.to_string(), "x")
    });
    let others = [other().with_header("TraceParent", "its own"), full];
    let mut tx = pool.begin().await.unwrap();
    let saved = outbox.enqueue_all(&mut tx, others.clone());
    saved.instrument(info_span!("elsewhere")).await.unwrap();
    let rows = Snapshot::within(&outbox, &mut tx).await.unwrap();
    let headers = Vec::from_iter(rows.records().iter().map(|row| row.message.headers()));
    assert_eq!(headers, others.each_ref().map(Message::headers));
    tx.rollback().await.unwrap();

    let mut tx = pool.begin().await.unwrap();
    outbox
        .enqueue(&mut tx, &Paid {})
        .instrument(info_span!("checkout"))
        .await
        .unwrap();
    tx.commit().await.unwrap();
    let relay = outbox.relay().handle("shipping", ship);
    let hour = std::time::Duration::from_secs(3600);
    drain_for(relay, hour).await.unwrap().assert_all_completed();
    // The driver's thread holds on to the span of its last call.
    pool.close().await;

    let spans = kept.0.lock().unwrap();
    let named = |name: &str| Vec::from_iter(spans.iter().filter(|span| span.name == name));
    let (checkout, attempts, handlers) = (
        &named("checkout")[0].span_context,
        named("send shipping"),
        named("ship"),
    );
    let statuses = Vec::from_iter(attempts.iter().map(|span| span.status.clone()));
    assert_eq!(
        statuses,
        [Status::error("the warehouse is busy"), Status::Unset]
    );
    assert_eq!(handlers.len(), 2);
    for (attempt, handler) in attempts.iter().zip(handlers) {
        assert_eq!(attempt.parent_span_id, checkout.span_id());
        assert_eq!(handler.parent_span_id, attempt.span_context.span_id());
        assert_eq!(handler.span_context.trace_id(), checkout.trace_id());
    }
}
