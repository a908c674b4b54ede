use std::process::Command;

use serde_json::Value;

#[test]
fn the_file_gets_each_event_in_order() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new(env!("CARGO_BIN_EXE_audit-log"))
        .arg(file.path())
        .status();
    assert!(status.unwrap().success());

    let text = std::fs::read_to_string(file).unwrap();
    let types = text
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["event_type"].take());
    assert_eq!(
        Vec::from_iter(types),
        ["ORDER_CREATED", "ORDER_PAID", "ORDER_SHIPPED"]
    );
}
