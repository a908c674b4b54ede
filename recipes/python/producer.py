"""Runs a recipe as crates/sendoff-cli/tests/cli/producers tells it to. The argument is a URL."""

import sqlite3
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit


def connect(text: str) -> tuple[Any, Callable[..., bool]]:
    """Imports only the driver that it needs, because each takes a while."""
    url = urlsplit(text)
    if url.scheme == "sqlite":
        import outbox_sqlite

        return sqlite3.connect(url.path), outbox_sqlite.enqueue
    if url.scheme == "postgres":
        import psycopg

        import outbox_postgres

        return psycopg.connect(text), outbox_postgres.enqueue

    import pymysql

    import outbox_mysql

    connection = pymysql.connect(
        host=url.hostname,
        port=url.port or 3306,
        user=unquote(url.username or ""),
        password=unquote(url.password or ""),
        database=url.path[1:],
    )
    return connection, outbox_mysql.enqueue


def main() -> None:
    connection, enqueue = connect(sys.argv[1])
    cursor = connection.cursor()
    for line in sys.stdin:
        reply = "ok"
        match line.removesuffix("\n").split("\t"):
            case ["sql", sql]:
                cursor.execute(sql)
            case ["enqueue", payload, key, _]:
                try:
                    saved = enqueue(cursor, "ORDER", "42", "ORDER_UPDATED", payload, key or None)
                    reply = "saved" if saved else "duplicate"
                except connection.Error as error:
                    reply = f"error {error!r}"
            case ["commit"]:
                connection.commit()
            case ["rollback"]:
                connection.rollback()
            case _:
                raise ValueError(f"unknown command: {line}")
        print(reply, flush=True)


if __name__ == "__main__":
    main()
