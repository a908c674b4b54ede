import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;

/** Runs the recipe as crates/sendoff-cli/tests/cli/producers tells it to. The argument is a URL. */
public final class Producer {
  private Producer() {}

  public static void main(String[] arguments) throws IOException, SQLException {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (Connection connection = connect(URI.create(arguments[0]))) {
      connection.setAutoCommit(false);
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        System.out.println(run(connection, line.split("\t", -1)));
      }
    }
  }

  private static Connection connect(URI url) throws SQLException {
    if (url.getScheme().equals("sqlite")) {
      return DriverManager.getConnection("jdbc:sqlite:" + url.getPath());
    }
    String driver = url.getScheme().equals("postgres") ? "postgresql" : "mariadb";
    String place = url.getHost() + (url.getPort() < 0 ? "" : ":" + url.getPort()) + url.getPath();
    String[] login = url.getUserInfo().split(":", 2);
    // Without TLS, MySQL's first login needs its public key.
    String text = "jdbc:" + driver + "://" + place + "?allowPublicKeyRetrieval=true";
    return DriverManager.getConnection(text, login[0], login.length > 1 ? login[1] : "");
  }

  private static String run(Connection connection, String[] fields) throws SQLException {
    switch (fields[0]) {
      case "enqueue":
        return enqueue(connection, fields[1], fields[2].isEmpty() ? null : fields[2]);
      case "sql":
        try (Statement statement = connection.createStatement()) {
          statement.execute(fields[1]);
        }
        return "ok";
      case "commit":
        connection.commit();
        return "ok";
      case "rollback":
        connection.rollback();
        return "ok";
      default:
        throw new IllegalArgumentException("unknown command: " + fields[0]);
    }
  }

  private static String enqueue(Connection connection, String payload, String key) {
    try {
      boolean saved = Outbox.enqueue(connection, "ORDER", "42", "ORDER_UPDATED", payload, key);
      return saved ? "saved" : "duplicate";
    } catch (SQLException error) {
      return "error " + error.toString().replace('\n', ' ');
    }
  }
}
