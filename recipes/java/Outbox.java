import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

public final class Outbox {
  private static final String INSERT =
      "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, idempotency_key) ";
  private static final String OR_SKIP = " ON CONFLICT (idempotency_key) DO NOTHING";

  private Outbox() {}

  /** Saves a message in the connection's transaction. False if the key, if not null, was taken. */
  public static boolean enqueue(Connection connection, String aggregateType, String aggregateId,
      String eventType, String payload, String key) throws SQLException {
    if (connection.getAutoCommit()) {
      throw new IllegalStateException("enqueue inside a transaction");
    }
    String database = connection.getMetaData().getDatabaseProductName();
    boolean isMySql = database.equals("MySQL") || database.equals("MariaDB");
    if (isMySql && key != null && isTaken(connection, key)) {
      return false;
    }
    String json = database.equals("PostgreSQL") ? "CAST(? AS json)" : "?";
    String sql = INSERT + "VALUES (?, ?, ?, " + json + ", ?)" + (isMySql ? "" : OR_SKIP);
    try (PreparedStatement insert = connection.prepareStatement(sql)) {
      String[] values = {aggregateType, aggregateId, eventType, payload, key};
      for (int i = 0; i < values.length; i++) {
        insert.setString(i + 1, values[i]);
      }
      return insert.executeUpdate() == 1;
    } catch (SQLException error) {
      if (isMySql && error.getErrorCode() == 1062) {
        return false;
      }
      throw error;
    }
  }

  private static boolean isTaken(Connection connection, String key) throws SQLException {
    String sql = "SELECT 1 FROM outbox WHERE idempotency_key = ?";
    try (PreparedStatement select = connection.prepareStatement(sql)) {
      select.setString(1, key);
      try (ResultSet rows = select.executeQuery()) {
        return rows.next();
      }
    }
  }
}
