//! Completing an upload saves the file's row and its message together.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result};
use sendoff::{Enqueued, Event, IntoMessage, Outbox};
use sqlx::{Sqlite, SqlitePool};

use crate::event::FileUploaded;

pub const CREATE_FILES: &str = "CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY,
    s3_key TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL
)";

const SAVE_FILE: &str = "INSERT INTO files (s3_key, size) VALUES (?, ?)
    ON CONFLICT (s3_key) DO UPDATE SET size = excluded.size RETURNING id";

// A service would take these from the request.
const TENANT: u64 = 1;
const UPLOADER: u64 = 42;

pub async fn complete(pool: &SqlitePool, outbox: &Outbox<Sqlite>, path: &Path) -> Result<Enqueued> {
    let file_name = path
        .file_name()
        .and_then(OsStr::to_str)
        .context("no file name in UTF-8")?;
    let file_size = path.metadata()?.len().try_into()?;
    let s3_key = format!("tenants/{TENANT}/{file_name}");

    let mut tx = pool.begin().await?;
    let save = sqlx::query_scalar(SAVE_FILE).bind(&s3_key).bind(file_size);
    let file_id = save.fetch_one(&mut *tx).await?;
    let event = FileUploaded {
        event_type: FileUploaded::EVENT_TYPE,
        file_id,
        file_name,
        file_size,
        mime_type: mime_type(path),
        s3_key: &s3_key,
        s3_bucket: "example-uploads",
        uploader_id: UPLOADER,
        uploader_type: "CUSTOMER",
        tenant_id: TENANT,
        timestamp: jiff::Timestamp::now().to_string(),
    };
    // A client may say twice that it has finished. The key keeps that to one message.
    let message = event
        .into_message()?
        .with_idempotency_key(format!("uploaded-{file_id}"));
    let enqueued = outbox.enqueue(&mut tx, message).await?;
    tx.commit().await?;
    Ok(enqueued)
}

fn mime_type(path: &Path) -> &'static str {
    match path.extension().and_then(OsStr::to_str) {
        Some("pdf") => "application/pdf",
        Some("txt") => "text/plain",
        _ => "application/octet-stream",
    }
}
