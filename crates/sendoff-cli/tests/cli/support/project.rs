use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use sendoff_testkit::{Backend, TestDatabase};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::{Outcome, Process};

/// A user's directory and environment. Nothing of the test's own environment gets in.
pub struct Project {
    dir: TempDir,
    variables: BTreeMap<String, String>,
}

impl Project {
    pub fn new() -> Self {
        let mut project = Self {
            dir: TempDir::with_prefix("sendoff-cli-").unwrap(),
            variables: BTreeMap::new(),
        };
        project.set("SENDOFF_ADMIN__LISTEN", "off");
        project.set("AWS_ACCESS_KEY_ID", "test");
        project.set("AWS_SECRET_ACCESS_KEY", "fake-aws-key");
        project.set("AWS_EC2_METADATA_DISABLED", "true");
        project.set("HOME", project.dir.path().display().to_string());
        if let Ok(profile) = std::env::var("LLVM_PROFILE_FILE") {
            project.set("LLVM_PROFILE_FILE", profile);
        }
        project
    }

    pub fn with_config(toml: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write("sendoff.toml", toml);
        project
    }

    /// A new database, named by `SENDOFF_DATABASE` and migrated by the program.
    pub async fn migrated(backend: Backend, toml: &str) -> (Self, TestDatabase) {
        let db = TestDatabase::create(backend).await;
        let mut project = Self::with_config(toml);
        project.set("SENDOFF_DATABASE", db.url());
        project.run("migrate").await.succeeds();
        (project, db)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.insert(name.to_owned(), value.into());
    }

    pub fn unset(&mut self, name: &str) {
        self.variables.remove(name);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// The arguments are split at spaces. Add one that has a space with [`Command::arg`].
    pub fn command(&self, arguments: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_sendoff"), arguments)
    }

    /// Runs a line in a shell that has `sendoff` on its path.
    pub async fn shell(&self, line: &str) -> Outcome {
        let folder = Path::new(env!("CARGO_BIN_EXE_sendoff")).with_file_name("");
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut command = self.program("sh", "-c");
        Process::start(command.arg(line).env("PATH", path))
            .finish()
            .await
    }

    fn program(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.dir);
        command.env_clear().envs(&self.variables).kill_on_drop(true);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments))
    }

    pub async fn run(&self, arguments: &str) -> Outcome {
        self.start(arguments).finish().await
    }

    pub async fn status(&self) -> Value {
        self.run("status --json").await.succeeds().json()
    }
}
