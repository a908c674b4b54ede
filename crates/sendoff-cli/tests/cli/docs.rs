//! The look-up pages agree with the program.

use crate::support::{Project, SECRET};

const CONFIGURATION: &str = include_str!("../../../../docs/reference/configuration.md");
const COMMANDS: &str = include_str!("../../../../docs/reference/commands.md");

/// The keys of a table, as the program lists them when it meets one that it does not know.
pub async fn keys(table: &str) -> Vec<String> {
    let project = Project::with_config(format!("{table}\nnothing_like_it = 1"));
    let outcome = project.run("status").await;
    let (_, list) = outcome.stderr.split_once("the keys here are ").unwrap();
    list.lines()
        .next()
        .unwrap()
        .split(", ")
        .map(str::to_owned)
        .collect()
}

/// The names in the first column of the tables under a heading.
fn documented(heading: &str) -> Vec<String> {
    let (_, rest) = CONFIGURATION.split_once(&format!("# {heading}\n")).unwrap();
    let rows = rest.lines().take_while(|line| !line.starts_with("##"));
    let names = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    names.map(str::to_owned).collect()
}

/// Each table of the configuration, with the keys that the manual gives it.
pub async fn documented_tables() -> Vec<(String, Vec<String>)> {
    let mut tables = vec![(String::new(), documented("Top level"))];
    for key in keys("").await {
        let section = format!("[{key}]");
        if CONFIGURATION.contains(&format!("# `{section}`\n")) {
            tables.push((section.clone(), documented(&format!("`{section}`"))));
            tables[0].1.push(key);
        }
    }
    tables[0].1.push("destinations".to_owned());

    let outcome = Project::with_config("destinations.d.type = '???'")
        .run("status")
        .await;
    let (_, types) = outcome.stderr.split_once("it must be ").unwrap();
    let is_built = |name: &&str| *name != "kafka" || cfg!(feature = "kafka");
    for name in types.trim().split(" or ").filter(is_built) {
        let own = documented(&format!("`type = \"{name}\"`"));
        let listed = [documented("`[destinations.NAME]`"), own].concat();
        tables.push((format!("[destinations.d]\ntype = '{name}'"), listed));
    }
    tables
}

#[tokio::test]
async fn every_key_is_listed_and_no_other() {
    for (table, mut listed) in documented_tables().await {
        let mut known = keys(&table).await;
        known.sort();
        listed.sort();
        assert_eq!(listed, known, "in {table:?}");
    }
}

#[tokio::test]
async fn every_toml_example_is_a_valid_configuration() {
    let pages = [
        CONFIGURATION,
        include_str!("../../../../README.md"),
        include_str!("../../../../docs/reference/adopted-tables.md"),
        include_str!("../../../../docs/guides/move-from-sqs.md"),
        include_str!("../../../../docs/reference/amqp.md"),
        include_str!("../../../../docs/reference/cloudevents.md"),
        include_str!("../../../../docs/reference/eventbridge.md"),
        include_str!("../../../../docs/getting-started.md"),
        include_str!("../../../../docs/reference/kafka.md"),
        include_str!("../../../../docs/reference/nats.md"),
        include_str!("../../../../docs/reference/redis.md"),
        include_str!("../../../../docs/guides/run-schedules.md"),
        include_str!("../../../../docs/reference/sns.md"),
        include_str!("../../../../docs/reference/sqs.md"),
    ];
    let examples: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```toml\n").skip(1))
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (toml, _) = example.split_once("```").unwrap();
        let mut project = Project::with_config(toml);
        if !toml.contains("database = ") {
            project.set("SENDOFF_DATABASE", "sqlite://x.db");
        }
        project.unset("SENDOFF_ADMIN__LISTEN");
        project.set("DB_PASSWORD", "x");
        project.set("BILLING_SECRET", SECRET);
        project.run("migrate --print").await.succeeds();
    }
}

/// The commands that a help text lists.
pub fn commands_in(help: &str) -> Vec<&str> {
    let (_, rest) = help.split_once("Commands:\n").unwrap_or_default();
    let names = rest
        .lines()
        .map_while(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").collect()
}

/// A part of docs/reference/commands.md, up to the next heading.
fn section(heading: &str) -> &'static str {
    let (_, rest) = COMMANDS
        .split_once(&format!("# {heading}\n"))
        .expect(heading);
    rest.split("\n#").next().unwrap()
}

#[tokio::test]
async fn every_command_and_flag_is_listed() {
    let project = Project::new();
    let help = async |command: &str| project.run(&format!("{command} --help")).await.stdout;
    let top = help("").await;
    assert!(commands_in(&top).contains(&"run"));
    for command in commands_in(&top) {
        let mut listed = section(&format!("`{command}`")).to_owned();
        for shared in ["Shared flags", "Filters", "Changes"] {
            let is_linked = listed.contains(&format!("(#{})", shared.to_lowercase()));
            if is_linked || section(shared).contains(&format!("`{command}`")) {
                listed += section(shared);
            }
        }
        let mut texts = vec![help(command).await];
        for verb in commands_in(&texts[0].clone()) {
            assert!(
                listed.contains(&format!("`{verb}")),
                "{command} {verb} is not listed"
            );
            texts.push(help(&format!("{command} {verb}")).await);
        }
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        let flags = words.filter(|word| word.starts_with("--"));
        for flag in flags.filter(|flag| !["--help", "--config"].contains(flag)) {
            assert!(
                listed.contains(&format!("`{flag}")),
                "{command} {flag} is not listed"
            );
        }
    }
}
