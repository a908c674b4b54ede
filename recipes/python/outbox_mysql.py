from pymysql import IntegrityError
from pymysql.cursors import Cursor


def enqueue(
    cursor: Cursor,
    aggregate_type: str,
    aggregate_id: str,
    event_type: str,
    payload: str,
    key: str | None = None,
) -> bool:
    """Saves a message in the cursor's transaction. False if the key was taken."""
    if key is not None and cursor.execute("SELECT 1 FROM outbox WHERE idempotency_key = %s", [key]):
        return False
    try:
        cursor.execute(
            "INSERT INTO outbox"
            " (aggregate_type, aggregate_id, event_type, payload, idempotency_key)"
            " VALUES (%s, %s, %s, %s, %s)",
            [aggregate_type, aggregate_id, event_type, payload, key],
        )
    except IntegrityError as error:
        if error.args[0] != 1062:
            raise
        return False
    return True
