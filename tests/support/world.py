"""Tools whose effects are lines in a file, so that they can be counted after a kill."""

from pathlib import Path

from support.waiting import until

TOOLS = '''
import os, time
from pathlib import Path
from durable_agent import Agent, Context, Document, Journal, tool

class Case(Document):
    paid: list[str] = []

def act(effect):
    """Have the effect, then hang for as long as a test holds it."""
    with open("effects", "a") as effects:
        effects.write(effect + "\\n")
    print("did", effect)
    while Path(f"hold {effect}").exists():
        time.sleep(0.01)
    if Path(f"die {effect}").exists():
        os.kill(os.getpid(), 9)
    return "did " + effect

@tool(replay="safe")
def look(item: str) -> str:
    return act(f"look {item}")

@tool
def pay(item: str, case: Case) -> str:
    case.paid.append(item)
    return act(f"pay {item}")

@tool(needs_approval=False)
def send(item: str) -> str:
    return act(f"send {item}")
'''

AGENT = 'support = Agent("support", model="test-model", tools=[look, pay, send])\n'
SET_UP = "%load_ext durable_agent\n" + TOOLS + AGENT


class World:
    def __init__(self, folder):
        self.folder = Path(folder)

    @property
    def effects(self):
        path = self.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def hold(self, effect):
        (self.folder / f"hold {effect}").touch()

    def release(self, effect):
        (self.folder / f"hold {effect}").unlink()

    def die_in(self, effect):
        (self.folder / f"die {effect}").touch()

    def reached(self, effect, times=1):
        until(lambda: self.effects.count(effect) >= times, what=effect)
