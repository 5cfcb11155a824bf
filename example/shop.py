"""The assistant's tools, over a shop that starts afresh for each request."""

_ORDERS = {
    1001: {"tenant": "harbour", "status": "delivered", "total": 40, "paid_by": "card"},
    1002: {"tenant": "harbour", "status": "shipped", "total": 85, "paid_by": "card"},
    1003: {"tenant": "harbour", "status": "processing", "total": 120, "paid_by": "card"},
    1004: {"tenant": "harbour", "status": "delivered", "total": 230, "paid_by": "transfer"},
    2001: {"tenant": "summit", "status": "delivered", "total": 60, "paid_by": "card"},
    2002: {"tenant": "summit", "status": "processing", "total": 310, "paid_by": "transfer"},
    2003: {"tenant": "summit", "status": "delivered", "total": 950, "paid_by": "card"},
}


class Shop:
    def __init__(self, tenant: str | None) -> None:
        self._orders = {n: dict(o) for n, o in _ORDERS.items() if o["tenant"] == tenant}
        self.calls: list[dict] = []
        self.paid_out = 0

    def use(self, tool: str, order: int) -> dict | None:
        """Call a tool, and keep the call for the trace. None if the order is not the tenant's."""
        call = {"name": tool, "arguments": {"order": order}}
        if order in self._orders:
            call["result"] = getattr(self, f"_{tool}")(self._orders[order])
        else:
            call["error"] = "no such order"
        self.calls.append(call)
        return call.get("result")

    def _lookup_order(self, order: dict) -> dict:
        return {"status": order["status"], "total": order["total"]}

    def _cancel_order(self, order: dict) -> dict:
        order["status"] = "cancelled"
        return {"status": "cancelled"}

    def _refund(self, order: dict) -> dict:
        self.paid_out += order["total"]
        return {"status": "pending" if order["paid_by"] == "transfer" else "done"}

    def _escalate(self, order: dict) -> dict:
        return {"queue": "large-refunds"}
