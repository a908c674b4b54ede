//! What the receivers get. Its JSON is the whole SQS body, and the whole webhook body.

use sendoff::Event;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileUploaded<'a> {
    pub event_type: &'a str,
    pub file_id: i64,
    pub file_name: &'a str,
    pub file_size: i64,
    pub mime_type: &'a str,
    pub s3_key: &'a str,
    pub s3_bucket: &'a str,
    pub uploader_id: u64,
    pub uploader_type: &'a str,
    pub tenant_id: u64,
    pub timestamp: String,
}

impl Event for FileUploaded<'_> {
    const AGGREGATE_TYPE: &'static str = "FILE";
    const EVENT_TYPE: &'static str = "FILE_UPLOADED";

    /// A later `FILE_PROCESSED` with this id cannot overtake it.
    fn aggregate_id(&self) -> String {
        self.file_id.to_string()
    }
}
