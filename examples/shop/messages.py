"""One message per sale, from the feed. It sees every sale, whoever made it and however late."""

import sqlite3
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tickets import EVENT_ID, call


def send(order: Any, outbox: Path) -> None:
    """A crash can repeat this, so the order's id names the message. Mail APIs take such a key."""
    draft = outbox / "draft"
    draft.write_text(f"{order['buyer']}: your {order['quantity']} ticket(s) are booked.\n", "utf-8")
    draft.rename(outbox / f"{order['id']}.txt")


def follow(db: sqlite3.Connection, outbox: Path) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS cursors (feed text PRIMARY KEY, next text NOT NULL)")
    stored = db.execute("SELECT next FROM cursors WHERE feed = ?", [EVENT_ID]).fetchone()
    after = stored[0] if stored else ""
    while True:
        try:
            page = call("/changes?" + urlencode({"after": after, "wait": "30s"}))
        except OSError as error:
            print(f"The feed is out of reach, and will be tried again: {error}")
            time.sleep(1)
            continue
        for change in page["items"]:
            # A purchase is placed as confirmed. A hold is confirmed later.
            order = change["order"]
            if change["kind"] in ("placed", "confirmed") and order["status"] == "confirmed":
                send(order, outbox)
        # Only now, so that a crash loses no message.
        after = page["next"]
        with db:
            db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", [EVENT_ID, after])
