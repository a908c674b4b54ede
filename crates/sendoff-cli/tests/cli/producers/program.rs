//! A program that enqueues through an adapter or a recipe, as it is told on its standard input.
//!
//! It is always in a transaction. A command is a line with tabs between its fields, and gets a
//! line in reply:
//!
//! | Command | Reply |
//! |---|---|
//! | `sql`, a statement; `commit`; `rollback` | `ok` |
//! | `enqueue`, a payload, a key or nothing, an id or nothing | `saved`, `duplicate` or `error …` |
//!
//! Only an adapter accepts an id or several messages, and it adds each one's id to the reply.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use sendoff_testkit::in_time;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

const JDBC_DRIVERS: [&str; 3] = ["mariadb-java-client", "postgresql", "sqlite-jdbc"];

pub struct Program {
    process: Child,
    commands: ChildStdin,
    replies: Lines<BufReader<ChildStdout>>,
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// One of the examples in adapters/.
pub fn example(name: &str) -> Command {
    Command::new(
        Path::new(env!("CARGO_BIN_EXE_sendoff"))
            .with_file_name("examples")
            .join(name),
    )
}

impl Program {
    pub fn adapter(name: &str, url: &str, table: &str) -> Self {
        Self::start(example("test-producer").args([name, url, table]))
    }

    pub fn recipe(language: &str, url: &str) -> Self {
        let folder = in_repository("recipes").join(language);
        let jars = JDBC_DRIVERS.map(|name| format!("/usr/share/java/{name}.jar"));
        let classes = format!("classes:{}", jars.join(":"));
        let (program, arguments) = match language {
            "python" => (
                folder.join(".venv/bin/python"),
                vec!["-Xutf8", "producer.py"],
            ),
            "node" => ("node".into(), vec!["producer.js"]),
            _ => ("java".into(), vec!["-cp", &classes, "Producer"]),
        };
        Self::start(
            Command::new(program)
                .args(arguments)
                .arg(url)
                .current_dir(folder),
        )
    }

    fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.kill_on_drop(true).spawn();
        let mut child = child.expect("the program is missing; run scripts/producers build");
        Self {
            commands: child.stdin.take().unwrap(),
            replies: BufReader::new(child.stdout.take().unwrap()).lines(),
            process: child,
        }
    }

    /// Lets it end by itself, because one that is killed on drop records no coverage.
    pub async fn finish(mut self) {
        drop(self.commands);
        let status = in_time("the program's end", self.process.wait()).await;
        assert!(status.unwrap().success());
    }

    async fn ask(&mut self, line: &str) -> String {
        let command = format!("{line}\n");
        self.commands.write_all(command.as_bytes()).await.unwrap();
        let reply = in_time("a reply", self.replies.next_line()).await.unwrap();
        reply.unwrap_or_else(|| panic!("the program ended at: {line:.200}"))
    }

    /// A command that cannot fail.
    pub async fn run(&mut self, line: &str) {
        assert_eq!(self.ask(line).await, "ok");
    }

    /// Returns the first word of the reply.
    pub async fn enqueue(&mut self, payload: &str, key: &str) -> String {
        let reply = self.enqueue_all(&[[payload, key, ""]]).await;
        reply[0].split(' ').next().unwrap().to_owned()
    }

    pub async fn enqueue_all(&mut self, messages: &[[&str; 3]]) -> Vec<String> {
        let line = format!("enqueue\t{}", messages.concat().join("\t"));
        self.ask(&line)
            .await
            .split('\t')
            .map(str::to_owned)
            .collect()
    }
}
