"""Check and write in one statement. Postgres checks again after it has waited for the row."""

from server import Database, Order, serve

TAKE = "UPDATE events SET remaining = remaining - %s WHERE id = %s AND remaining >= %s"


def buy(db: Database, order: Order) -> bool:
    with db.transaction():
        if db.run(TAKE, order.quantity, order.event, order.quantity) == 0:
            return False
        db.insert(order)
    return True


serve(buy)
