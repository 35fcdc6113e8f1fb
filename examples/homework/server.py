"""The tables and the two routes of a ticket shop. The homework is in shop.py, not here."""

import json
import os
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from psycopg import Connection
from psycopg_pool import ConnectionPool

TABLES = """
CREATE TABLE IF NOT EXISTS events (
    id serial PRIMARY KEY,
    name text NOT NULL,
    remaining int NOT NULL,
    version int NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS orders (
    event int NOT NULL,
    buyer text NOT NULL,
    quantity int NOT NULL,
    key text UNIQUE
)
"""


@dataclass
class Order:
    event: int
    buyer: str
    quantity: int
    key: str | None  # The Idempotency-Key header


class Database:
    """One connection. Outside `with db.transaction():`, each statement commits by itself."""

    def __init__(self, connection: Connection[Any]) -> None:
        self.connection = connection
        self.transaction = connection.transaction

    def row(self, sql: str, *values: object) -> tuple[Any, ...]:
        """Runs a query, and returns its first row."""
        return tuple(self.connection.execute(sql, values).fetchall()[0])

    def run(self, sql: str, *values: object) -> int:
        """Runs a statement, and returns how many rows it changed."""
        return self.connection.execute(sql, values).rowcount

    def insert(self, order: Order) -> None:
        sql = "INSERT INTO orders (event, buyer, quantity) VALUES (%s, %s, %s)"
        self.run(sql, order.event, order.buyer, order.quantity)


def serve(buy: Callable[[Database, Order], bool]) -> None:
    """Each request has a thread of its own. `buy` returns False for sold out."""
    pool = ConnectionPool(
        os.environ["DATABASE_URL"], min_size=1, max_size=10, open=True, kwargs={"autocommit": True}
    )
    with pool.connection() as connection:
        connection.execute(TABLES)

    def answer(db: Database, path: str, body: Any, key: str | None) -> tuple[int, object]:
        if path == "/events":
            sql = "INSERT INTO events (name, remaining) VALUES (%s, %s) RETURNING id"
            return 201, {"id": db.row(sql, body["name"], body["capacity"])[0]}
        if match := re.fullmatch(r"/events/(\d+)/purchases", path):
            sold = buy(db, Order(int(match[1]), body["buyer"], body["quantity"], key))
            return (201 if sold else 409), {"sold": sold}
        return 404, {"error": "no such route"}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with pool.connection() as connection:
                    key = self.headers["Idempotency-Key"]
                    status, reply = answer(Database(connection), self.path, body, key)
            except Exception as error:
                traceback.print_exc()
                status, reply = 500, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
