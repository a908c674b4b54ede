//! The examples of docs/guides/enqueue-with-an-orm.md. Each places one order in the PostgreSQL database of the argument.

mod event;
mod with_diesel;
mod with_diesel_async;
mod with_sea_orm;
mod with_sqlx08;

use diesel_async::{AsyncConnection, AsyncPgConnection};
use event::OrderCreated;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::args().nth(1).ok_or("give a postgres:// URL")?;
    // In a task, as a web framework would, which needs the futures to be `Send`.
    tokio::spawn(async move {
        with_sea_orm::place_order(&sea_orm::Database::connect(&url).await?, 1).await?;
        with_diesel::place_order(&mut diesel::Connection::establish(&url)?, 2)?;
        let mut connection = AsyncPgConnection::establish(&url).await?;
        with_diesel_async::place_order(&mut connection, 3).await?;
        with_sqlx08::place_order(&sqlx::PgPool::connect(&url).await?, 4).await
    })
    .await?
}
