//! Runs third-party tools that validate the service's output.

use std::path::Path;
use std::process::Stdio;

use sendoff_testkit::in_time;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Runs a command line in a directory. An error contains everything that the command printed.
pub async fn run_tool(dir: impl AsRef<Path>, line: &str, input: &str) -> Result<(), String> {
    let path = ["SENDOFF_TEST_TOOLS", "PATH"].map(|name| std::env::var(name).ok());
    let (program, arguments) = line.split_once(' ').unwrap();
    let mut command = Command::new(program);
    command
        .args(arguments.split(' '))
        .current_dir(dir)
        .kill_on_drop(true);
    command.env("PATH", Vec::from_iter(path.into_iter().flatten()).join(":"));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}; run scripts/test"));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).await.unwrap();
    drop(stdin);
    let output = in_time(line, child.wait_with_output()).await.unwrap();
    if output.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}
