//! The [checks](crate::db::checks) on MySQL and MariaDB.

use crate::db::Connection;
use crate::db::checks::{OrderRisk, cluster_risk};
use crate::error::Result;

/// Several writers avoid each other's row numbers by counting in steps. Galera and multi-primary
/// Group Replication set the step automatically, and circular replication needs it set by hand.
pub(crate) async fn order_risk(connection: &mut Connection) -> Result<Option<OrderRisk>> {
    if let Some(risk) = cluster_risk(connection, "SELECT VERSION()").await? {
        return Ok(Some(risk));
    }
    let sql = "SELECT @@global.auto_increment_increment".to_owned();
    let step = connection.fetch(sql, |row| row.int(0)).await?.pop();
    Ok(step.filter(|&step| step > 1).map(|step| OrderRisk {
        cause: format!(
            "auto_increment_increment is {step}, which suggests that several servers accept \
             writes and number rows independently"
        ),
        remedy: "send all writes to one server and SET GLOBAL auto_increment_increment = 1 there \
                 (on Galera, with wsrep_auto_increment_control off)"
            .to_owned(),
    }))
}
