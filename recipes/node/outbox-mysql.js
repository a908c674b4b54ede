/**
 * Saves a message in the connection's transaction. False if the key was taken.
 * @param {import("mysql2/promise").Connection} connection
 * @param {{aggregateType: string, aggregateId: string, eventType: string, payload: string, key?: string}} message
 */
export async function enqueue(connection, { aggregateType, aggregateId, eventType, payload, key }) {
  if (key !== undefined) {
    const [rows] = await connection.execute("SELECT 1 FROM outbox WHERE idempotency_key = ?", [key]);
    if (Array.isArray(rows) && rows.length > 0) return false;
  }
  try {
    await connection.execute(
      `INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, idempotency_key)
       VALUES (?, ?, ?, ?, ?)`,
      [aggregateType, aggregateId, eventType, payload, key ?? null],
    );
    return true;
  } catch (error) {
    if (error instanceof Error && "errno" in error && error.errno === 1062) return false;
    throw error;
  }
}
