from sqlite3 import Cursor


def enqueue(
    cursor: Cursor,
    aggregate_type: str,
    aggregate_id: str,
    event_type: str,
    payload: str,
    key: str | None = None,
) -> bool:
    """Saves a message in the cursor's transaction. False if the key was taken."""
    cursor.execute(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, idempotency_key)"
        " VALUES (?, ?, ?, ?, ?) ON CONFLICT (idempotency_key) DO NOTHING",
        [aggregate_type, aggregate_id, event_type, payload, key],
    )
    return cursor.rowcount == 1
