"""Keep the starter's code, and let Postgres abort one of two sales that overlap. Then retry."""

from psycopg.errors import SerializationFailure
from server import Database, Order, serve


def buy(db: Database, order: Order) -> bool:
    while True:
        try:
            with db.transaction():
                db.run("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
                (left,) = db.row("SELECT remaining FROM events WHERE id = %s", order.event)
                if left < order.quantity:
                    return False
                left -= order.quantity
                db.run("UPDATE events SET remaining = %s WHERE id = %s", left, order.event)
                db.insert(order)
            return True
        except SerializationFailure:
            continue


serve(buy)
