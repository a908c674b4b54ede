/**
 * Saves a message in the client's transaction. False if the key was taken.
 * @param {import("pg").ClientBase} client
 * @param {{aggregateType: string, aggregateId: string, eventType: string, payload: string, key?: string}} message
 */
export async function enqueue(client, { aggregateType, aggregateId, eventType, payload, key }) {
  const { rowCount } = await client.query(
    `INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, idempotency_key)
     VALUES ($1, $2, $3, $4, $5) ON CONFLICT (idempotency_key) DO NOTHING`,
    [aggregateType, aggregateId, eventType, payload, key],
  );
  return rowCount === 1;
}
