//! The code in the manual is the code that runs.

use sendoff_testkit::Backend;

use super::program::{example, in_repository};
use crate::support::{CONSOLE, Process, Project};

/// Each of a page's blocks in a language must be the end of a file in the folder.
fn assert_blocks_come_from(page: &str, language: &str, folder: &str) {
    let page = std::fs::read_to_string(in_repository(page)).unwrap();
    let entries = std::fs::read_dir(in_repository(folder)).unwrap();
    let read = |entry: std::io::Result<std::fs::DirEntry>| std::fs::read_to_string(entry?.path());
    let files: Vec<_> = entries.flat_map(read).collect();
    let opening = format!("```{language}\n");
    assert!(page.contains(&opening));
    for rest in page.split(&opening).skip(1) {
        let (block, _) = rest.split_once("```").unwrap();
        let is_there = files.iter().any(|file| file.ends_with(block));
        assert!(is_there, "no file in {folder} ends with:\n{block}");
    }
}

#[test]
fn the_pages_show_the_files_that_are_tested() {
    assert_blocks_come_from(
        "docs/guides/enqueue-with-an-orm.md",
        "rust",
        "adapters/examples/place-order",
    );
    for (language, folder) in [("python", "python"), ("js", "node"), ("java", "java")] {
        assert_blocks_come_from(
            "docs/guides/enqueue-from-other-languages.md",
            language,
            &format!("recipes/{folder}"),
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the adapters; run scripts/test"]
async fn each_orms_example_places_its_order_on_postgres() {
    let (project, db) = Project::migrated(Backend::Postgres, CONSOLE).await;
    let placed = Process::start(example("place-order").arg(db.url()).kill_on_drop(true));
    placed.finish().await.succeeds();

    let sent = project.run("run --until-empty").await.succeeds().messages();
    let mut orders = Vec::from_iter(
        sent.iter()
            .map(|message| message["payload"]["order_id"].as_u64()),
    );
    orders.sort();
    assert_eq!(orders, [1, 2, 3, 4].map(Some));
}
