use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use sendoff_core::{Destination, FailureKind};
use sendoff_destinations::Stdout;
use serde_json::Value;
use tokio::task::spawn_blocking;

use crate::{deliver, delivery, failure, kinds, message, numbered, payload_of, send};

/// A writer that takes little at a time, and fails when it has no room.
#[derive(Clone)]
pub struct Pipe {
    written: Arc<Mutex<Vec<u8>>>,
    pub room: Arc<AtomicUsize>,
}

impl Pipe {
    pub fn new() -> Self {
        Self {
            written: Arc::default(),
            room: Arc::new(usize::MAX.into()),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8(self.written.lock().unwrap().clone()).unwrap()
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(100).min(self.room.load(Ordering::SeqCst));
        if taken == 0 {
            return Err(ErrorKind::StorageFull.into());
        }
        self.room.fetch_sub(taken, Ordering::SeqCst);
        self.written.lock().unwrap().extend(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn payload(line: &str) -> Value {
    serde_json::from_str::<Value>(line).unwrap()["payload"].take()
}

#[tokio::test]
async fn a_message_is_one_line() {
    let pipe = Pipe::new();
    let message = message(42, "{\"a\":\r\n 1.10, \"b\":\"\\n\"}").with_header("h", "v");
    let batch = [delivery(message)];
    deliver(&Stdout::to_writer(pipe.clone()), &batch).await;
    assert_eq!(
        pipe.text()
            .replace(&batch[0].message().id().to_string(), "ID"),
        concat!(
            r#"{"message_id":"ID","event_type":"ORDER_CREATED","aggregate_type":"ORDER","#,
            r#""aggregate_id":"42","headers":{"h":"v"},"created_at":"2023-11-14T22:13:20.123456Z","#,
            r#""payload":{"a":   1.10, "b":"\n"}}"#,
            "\n"
        )
    );
}

#[tokio::test]
async fn a_closed_pipe_is_unreachable() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let failure = failure(&Stdout::to_writer(writer)).await;
    assert_eq!(failure.kind(), FailureKind::Unreachable);
}

#[tokio::test]
async fn a_line_that_an_error_cut_short_is_finished_first() {
    let (pipe, all) = (Pipe::new(), numbered(2));
    let stdout = Stdout::to_writer(pipe.clone());
    for _ in 0..2 {
        pipe.room.store(30, Ordering::SeqCst);
        let results = send(&stdout, &all).await;
        assert_eq!(kinds(&results), [Some(FailureKind::Unreachable); 2]);
    }
    pipe.room.store(usize::MAX, Ordering::SeqCst);
    deliver(&stdout, &all).await;
    let payloads: Vec<_> = pipe.text().lines().map(payload).collect();
    assert_eq!(payloads, [0, 0, 1]);
}

#[tokio::test]
async fn a_send_that_is_dropped_on_a_full_pipe_leaves_no_partial_line() {
    let (mut reader, writer) = io::pipe().unwrap();
    let stdout = Stdout::to_writer(writer);
    let large = [delivery(message(1, payload_of(4_000_000)))];
    let first_byte = spawn_blocking(|| reader.read_exact(&mut [0]).map(|()| reader));
    let reader = tokio::select! {
        _ = stdout.send(&large) => panic!("the pipe took it all"),
        reader = first_byte => reader.unwrap().unwrap(),
    };

    let lines = BufReader::new(b"{".chain(reader)).lines();
    let payloads = spawn_blocking(|| lines.map(|l| payload(&l.unwrap())).collect::<Vec<_>>());
    deliver(&stdout, &numbered(1)).await;
    drop(stdout);
    let payloads = payloads.await.unwrap();
    assert_eq!(payloads[0].as_str().unwrap().len(), 3_999_998);
    assert_eq!(payloads[1..], [0]);
}
