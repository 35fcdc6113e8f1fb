"""Services for the grader to judge. The argument names one of the functions below."""

import os
import sys
import threading
import time
import uuid
from contextlib import contextmanager

from psycopg import ClientCursor
from redis import Redis
from server import serve

redis = Redis.from_url(os.environ["REDIS_URL"])
impatient_redis = Redis.from_url(os.environ["REDIS_URL"], socket_timeout=0.3)
process_lock = threading.Lock()

IF_OWNER = "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call({}) end"
RELEASE = IF_OWNER.format("'del', KEYS[1]")
RENEW = IF_OWNER.format("'pexpire', KEYS[1], ARGV[2]")
CAPACITY_LEFT = """
(SELECT remaining FROM events WHERE id = %s)
- (SELECT coalesce(sum(quantity), 0) FROM orders WHERE event = %s)
"""


@contextmanager
def redis_lock(order, lease_ms, watchdog=False, check_owner=True):
    key, token, done = f"lock:{order.event}", uuid.uuid4().hex, threading.Event()
    while not redis.set(key, token, nx=True, px=lease_ms):
        time.sleep(0.02)

    def renew():
        while not done.wait(0.1):
            redis.eval(RENEW, 1, key, token, lease_ms)

    if watchdog:
        threading.Thread(target=renew).start()
    try:
        yield
    finally:
        done.set()
        redis.eval(RELEASE, 1, key, token) if check_owner else redis.delete(key)


def read_then_write(db, order):
    (left,) = db.row("SELECT remaining FROM events WHERE id = %s", order.event)
    if left < order.quantity:
        return False
    db.run(
        "UPDATE events SET remaining = %s WHERE id = %s",
        left - order.quantity,
        order.event,
    )
    return True


def in_transaction(db, order):
    with db.transaction():
        return read_then_write(db, order)


def count_then_insert(db, order):
    with db.transaction():
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        (left,) = db.row(f"SELECT {CAPACITY_LEFT}", order.event, order.event)
        if left >= order.quantity:
            db.insert(order)
        return left >= order.quantity


def count_in_the_insert(db, order, cursor=None):
    sql = f"INSERT INTO orders SELECT %s, %s, %s WHERE {CAPACITY_LEFT} >= %s"
    values = [
        order.event,
        order.buyer,
        order.quantity,
        order.event,
        order.event,
        order.quantity,
    ]
    return (cursor or db.connection).execute(sql, values).rowcount == 1


def count_in_a_simple_query(db, order):
    return count_in_the_insert(db, order, ClientCursor(db.connection))


def decrement_in_a_simple_query(db, order):
    sql = (
        "UPDATE events SET remaining = remaining - %s WHERE id = %s AND remaining >= %s"
    )
    values = [order.quantity, order.event, order.quantity]
    return ClientCursor(db.connection).execute(sql, values).rowcount == 1


def mutex(db, order):
    with process_lock:
        return read_then_write(db, order)


def version_check(db, order, tries=1):
    write = (
        "UPDATE events SET remaining = %s, version = %s WHERE id = %s AND version = %s"
    )
    for _ in range(tries):
        left, version = db.row(
            "SELECT remaining, version FROM events WHERE id = %s", order.event
        )
        if left < order.quantity:
            return False
        if db.run(write, left - order.quantity, version + 1, order.event, version):
            return True
    return False


def five_tries(db, order):
    return version_check(db, order, tries=5)


def unlock_before_commit(db, order):
    with db.transaction(), redis_lock(order, 60_000):
        return read_then_write(db, order)


def short_lease(db, order):
    with redis_lock(order, 1000):
        return read_then_write(db, order)


def no_expiry(db, order):
    while not redis.set(f"lock:{order.event}", 1, nx=True):
        time.sleep(0.02)
    try:
        return read_then_write(db, order)
    finally:
        impatient_redis.delete(f"lock:{order.event}")


def watchdog(db, order):
    with redis_lock(order, 1500, watchdog=True):
        return read_then_write(db, order)


def no_owner_check(db, order):
    with redis_lock(order, 1500, watchdog=True, check_owner=False):
        return read_then_write(db, order)


def no_give_back(db, order):
    (capacity,) = db.row("SELECT remaining FROM events WHERE id = %s", order.event)
    return redis.incrby(f"sold:{order.event}", order.quantity) <= capacity


def broken(db, order):
    raise RuntimeError("the till is jammed")


serve(globals()[sys.argv[1]])
