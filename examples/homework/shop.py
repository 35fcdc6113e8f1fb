"""A ticket shop that oversells. See README.md for the assignment."""

from server import Database, Order, serve


def buy(db: Database, order: Order) -> bool:
    (left,) = db.row("SELECT remaining FROM events WHERE id = %s", order.event)
    if left < order.quantity:
        return False
    db.run("UPDATE events SET remaining = %s WHERE id = %s", left - order.quantity, order.event)
    db.insert(order)
    return True


serve(buy)
