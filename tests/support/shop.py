"""The workflow of the docs, in a script or a kernel. Its effects are those of `support.world`."""

SHOP = """
from datetime import timedelta
from pydantic import BaseModel
from durable_agent import sleep, task, wait_for, workflow

class Receipt(BaseModel):
    order: str
    cents: int

class Review(BaseModel):
    text: str
    stars: int = 3

def refund(receipt, order):
    act(f"refund {receipt.cents}")

@task(replay="safe")
def reserve(order: str) -> str:
    return act(f"reserve {order}")

@task(undo=refund)
def charge(order: str) -> Receipt:
    act(f"charge {order}")
    return Receipt(order=order, cents=500)
"""

FULFIL = """
@workflow
def fulfil(order: str) -> str:
    reserve(order)
    charge(order)
    sleep(0.05)
    review = wait_for("review", Review, timeout=timedelta(days=7))
    return support.run(f"Answer this review: {review.text}").output
"""
