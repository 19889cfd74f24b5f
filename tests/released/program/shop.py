"""A user's Python tools."""


def list_orders() -> str:
    """List the open orders."""
    return "\n".join(f"Order {number} is open." for number in range(1000))


def refund(order: int) -> str:
    """Refund an order."""
    return f"Order {order} was refunded."
