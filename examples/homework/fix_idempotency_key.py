"""A request that is sent twice buys once: its key is unique, in the transaction of the sale."""

from psycopg import Rollback
from server import Database, Order, serve

INSERT = """
INSERT INTO orders (event, buyer, quantity, key) VALUES (%s, %s, %s, %s)
ON CONFLICT (key) DO NOTHING
"""
TAKE = "UPDATE events SET remaining = remaining - %s WHERE id = %s AND remaining >= %s"


def buy(db: Database, order: Order) -> bool:
    with db.transaction():
        # If the first request is still being served, this waits to see whether it commits.
        if db.run(INSERT, order.event, order.buyer, order.quantity, order.key) == 0:
            return True
        if db.run(TAKE, order.quantity, order.event, order.quantity) == 0:
            raise Rollback()
        return True
    return False


serve(buy)
