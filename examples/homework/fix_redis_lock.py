"""A lock in Redis. It expires, so that a crash frees it, and so it can be lost in mid-sale.

Each holder therefore claims the row as it reads it, and Postgres refuses the write of a holder
whose claim is no longer the latest. That is fencing. The lock only keeps such retries rare.
"""

import os
from contextlib import suppress

from redis import Redis
from redis.exceptions import LockNotOwnedError
from server import Database, Order, serve

CLAIM = "UPDATE events SET version = version + 1 WHERE id = %s RETURNING remaining, version"
WRITE = "UPDATE events SET remaining = %s WHERE id = %s AND version = %s"

redis = Redis.from_url(os.environ["REDIS_URL"])


def buy(db: Database, order: Order) -> bool:
    while True:
        # redis-py takes it with SET NX PX, and checks the owner in the script that releases it.
        lock = redis.lock(f"lock:{order.event}", timeout=1, sleep=0.02)
        lock.acquire()
        try:
            left, fence = db.row(CLAIM, order.event)
            if left < order.quantity:
                return False
            with db.transaction():
                if db.run(WRITE, left - order.quantity, order.event, fence) == 1:
                    db.insert(order)
                    return True
        finally:
            with suppress(LockNotOwnedError):
                lock.release()


serve(buy)
