"""Lock the row as it is read. The next buyer waits at the SELECT until this one commits."""

from server import Database, Order, serve


def buy(db: Database, order: Order) -> bool:
    with db.transaction():
        (left,) = db.row("SELECT remaining FROM events WHERE id = %s FOR UPDATE", order.event)
        if left < order.quantity:
            return False
        db.run("UPDATE events SET remaining = %s WHERE id = %s", left - order.quantity, order.event)
        db.insert(order)
    return True


serve(buy)
