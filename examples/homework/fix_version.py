"""Write only if the row is as it was read. Losing that race is not sold out: read again."""

from server import Database, Order, serve

WRITE = "UPDATE events SET remaining = %s, version = version + 1 WHERE id = %s AND version = %s"


def buy(db: Database, order: Order) -> bool:
    while True:
        left, version = db.row("SELECT remaining, version FROM events WHERE id = %s", order.event)
        if left < order.quantity:
            return False
        with db.transaction():
            if db.run(WRITE, left - order.quantity, order.event, version) == 1:
                db.insert(order)
                return True


serve(buy)
