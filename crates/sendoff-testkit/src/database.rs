use std::sync::Mutex;
use std::time::Duration;

use sendoff_core::MessageId;
use tempfile::TempDir;
use url::Url;

use crate::{Backend, TestConnection, server_url};

/// A new, empty database, which is removed on drop.
///
/// Its SQL methods are those of [`TestConnection`], on any free connection. For a transaction or a
/// session setting, use [`connect`](Self::connect).
#[derive(Debug)]
pub struct TestDatabase {
    backend: Backend,
    url: String,
    idle: Mutex<Vec<TestConnection>>,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Server { admin_url: String, name: String },
    Directory { _removed_on_drop: TempDir },
}

impl TestDatabase {
    /// Creates one. Panics if the backend's server is not named in its variable.
    pub async fn create(backend: Backend) -> Self {
        let (url, place) = match backend {
            Backend::MySql => on_server(backend, "SENDOFF_TEST_MYSQL", "mysql").await,
            Backend::MariaDb => on_server(backend, "SENDOFF_TEST_MARIADB", "mariadb").await,
            Backend::Postgres => on_server(backend, "SENDOFF_TEST_POSTGRES", "postgres").await,
            Backend::Sqlite => in_file(),
        };
        Self {
            backend,
            url,
            idle: Mutex::default(),
            place,
        }
    }

    /// Its URL, for a user with every right.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its kind.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Quotes text as an SQL string.
    pub fn literal(&self, text: impl AsRef<str>) -> String {
        self.backend.literal(text.as_ref())
    }

    /// Opens a connection that nothing else uses.
    pub async fn connect(&self) -> TestConnection {
        let connection = TestConnection::open(self.backend, &self.url).await;
        connection.unwrap_or_else(|error| panic!("cannot connect to {:?}: {error}", self.backend))
    }

    /// Runs SQL that must succeed, and gives the number of rows affected.
    pub async fn execute(&self, sql: impl AsRef<str>) -> u64 {
        let mut connection = self.take().await;
        let affected = connection.execute(sql).await;
        self.give_back(connection);
        affected
    }

    /// Runs SQL that may fail, and gives the number of rows affected.
    pub async fn try_execute(&self, sql: impl AsRef<str>) -> sqlx::Result<u64> {
        let mut connection = self.take().await;
        // An error drops the connection, which may be in the middle of a transaction.
        let affected = connection.try_execute(sql).await?;
        self.give_back(connection);
        Ok(affected)
    }

    /// Runs a query, and gives every value as text, or `None` for NULL.
    pub async fn rows(&self, sql: impl AsRef<str>) -> Vec<Vec<Option<String>>> {
        let mut connection = self.take().await;
        let rows = connection.rows(sql).await;
        self.give_back(connection);
        rows
    }

    /// Runs a query whose result is one integer.
    pub async fn count(&self, sql: impl AsRef<str>) -> i64 {
        let mut connection = self.take().await;
        let count = connection.count(sql).await;
        self.give_back(connection);
        count
    }

    async fn take(&self) -> TestConnection {
        let idle = self.idle.lock().unwrap().pop();
        // Tests kill connections and restart servers.
        if let Some(mut connection) = idle
            && connection.is_alive().await
        {
            return connection;
        }
        self.connect().await
    }

    fn give_back(&self, connection: TestConnection) {
        self.idle.lock().unwrap().push(connection);
    }
}

async fn on_server(backend: Backend, variable: &str, scheme: &str) -> (String, Place) {
    let admin_url = server_url(variable);
    let mut url = Url::parse(&admin_url).unwrap_or_else(|e| panic!("{variable} is no URL: {e}"));
    let name = format!("sendoff_test_{:032x}", MessageId::generate().as_u128());
    url.set_path(&name);
    url.set_scheme(scheme)
        .unwrap_or_else(|()| panic!("{variable} must start with {scheme}://"));

    let admin = TestConnection::open(backend, &admin_url).await;
    let mut admin = admin.unwrap_or_else(|e| panic!("cannot connect to {variable}: {e}"));
    let create = match backend {
        Backend::Postgres => format!("CREATE DATABASE {name}"),
        // Some builds default to a character set without emoji.
        _ => format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"),
    };
    admin.execute(create).await;
    (url.into(), Place::Server { admin_url, name })
}

fn in_file() -> (String, Place) {
    let directory = TempDir::with_prefix("sendoff-test-").expect("a temporary directory");
    let file = directory.path().join("test.db");
    std::fs::write(&file, "").expect("an empty database file");
    let place = Place::Directory {
        _removed_on_drop: directory,
    };
    (format!("sqlite://{}", file.display()), place)
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let Place::Server { admin_url, name } = &self.place else {
            return;
        };
        let removal = async {
            let removal = remove(self.backend, admin_url, name);
            match tokio::time::timeout(Duration::from_secs(30), removal).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => eprintln!("the database {name} is left behind: {error}"),
                Err(_) => eprintln!("the database {name} is left behind: no answer"),
            }
        };
        // A runtime cannot block inside another, so this one gets a thread.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut builder = tokio::runtime::Builder::new_current_thread();
                let runtime = builder.enable_all().build().expect("a runtime");
                runtime.block_on(removal);
            });
        });
    }
}

/// Ends the database's sessions too, since an open transaction would block the drop.
async fn remove(backend: Backend, admin_url: &str, name: &str) -> sqlx::Result<()> {
    let mut admin = TestConnection::open(backend, admin_url).await?;
    let drop = if backend == Backend::Postgres {
        format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")
    } else {
        let sessions = format!("SELECT id FROM information_schema.processlist WHERE db = '{name}'");
        for id in admin.try_rows(&sessions).await?.iter().flatten().flatten() {
            // The session may have ended by now.
            let _ = admin.try_execute(format!("KILL {id}")).await;
        }
        format!("DROP DATABASE IF EXISTS {name}")
    };
    admin.try_execute(drop).await?;
    Ok(())
}
