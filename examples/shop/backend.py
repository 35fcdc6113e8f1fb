"""A shop's checkout: hold the tickets, and confirm them when the payment provider calls."""

import hmac
import json
import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from uuid import UUID

from messages import follow
from tickets import Refused, call

DATA = Path(os.environ["SHOP_DATA"])
WEBHOOK_TOKEN = os.environ["WEBHOOK_TOKEN"]


def connect() -> sqlite3.Connection:
    return sqlite3.connect(DATA / "shop.db", timeout=120)


def checkout(basket: str, buyer: str, quantity: int) -> object:
    """The basket's id is the key, so a double click holds the tickets once."""
    order = call("/holds", {"buyer": buyer, "quantity": quantity}, key=basket)
    return {"order": order["id"], "status": order["status"], "pay_by": order["expires_at"]}


def abandon(order: UUID) -> object:
    """The payment may have come first. `only_if` then leaves the sale alone."""
    try:
        return {"status": call(f"/orders/{order}/cancel", {"only_if": "held"})["status"]}
    except Refused as refusal:
        if refusal.code != "order_confirmed":
            raise
        return {"status": "confirmed"}


def payment(order: UUID) -> object:
    """`revive` takes the tickets again if the hold has expired. If they are gone, refund.

    Webhooks come more than once, and tickets can come back. The first outcome is therefore kept,
    or a buyer could get both the refund and the tickets.
    """
    with closing(connect()) as db, db:
        db.execute("BEGIN IMMEDIATE")
        if known := db.execute(
            "SELECT outcome FROM payments WHERE id = ?", [str(order)]
        ).fetchone():
            return {"outcome": known[0]}
        try:
            call(f"/orders/{order}/confirm", {"revive": True})
            outcome = "sold"
        except Refused as refusal:
            if refusal.status != 409:
                raise
            outcome = "refund"
        db.execute("INSERT INTO payments VALUES (?, ?)", [str(order), outcome])
        return {"outcome": outcome}


class Handler(BaseHTTPRequestHandler):
    def route(self, body: Any) -> tuple[int, object]:
        if self.path == "/checkout":
            return 200, checkout(body["basket"], body["buyer"], body["quantity"])
        if self.path == "/abandon":
            return 200, abandon(UUID(body["order"]))
        if self.path != "/payment":
            return 404, {"error": "no such route"}
        sent = self.headers.get("Authorization", "")
        if not hmac.compare_digest(sent.encode(), f"Bearer {WEBHOOK_TOKEN}".encode()):
            return 401, {"error": "this is not the payment provider"}
        return 200, payment(UUID(body["order"]))

    def do_POST(self) -> None:
        try:
            length = int(self.headers["Content-Length"])
            status, reply = self.route(json.loads(self.rfile.read(length)))
        except Refused as refusal:
            status, reply = refusal.status, {"error": refusal.code}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            status, reply = 400, {"error": repr(error)}
        except OSError:
            status, reply = 503, {"error": "try again"}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


(DATA / "outbox").mkdir(parents=True, exist_ok=True)
database = connect()
database.execute("CREATE TABLE IF NOT EXISTS payments (id text PRIMARY KEY, outcome text NOT NULL)")
server = ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
Thread(target=server.serve_forever, daemon=True).start()
follow(database, DATA / "outbox")
