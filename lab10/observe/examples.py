"""A made-up reply for the notebook."""

from typing import Any


def offers(count: int) -> dict[str, Any]:
    """Return a reply with `count` flights, for the last exercise."""
    flights = [
        {
            "flight": f"CA{1501 + n}",
            "fare": {
                "price": 1280 - 110 * n,
                "rules": f"No refund within {n + 2} days of departure",
            },
            "seats": 41 * n,
            "agent": {"name": f"Desk {n}", "token": f"secret-{n}"},
        }
        for n in range(count)
    ]
    return {"api_key": "secret-key", "offers": flights}
