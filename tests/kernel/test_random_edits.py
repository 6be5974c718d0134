"""After any edits, Run All gives what the notebook gives on an empty journal, and pays once."""

import json
import os
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from durable_agent._core.data import digest
from support.notebook import Notebook
from support.obedient import obedient
from support.server import Server
from support.world import TOOLS, World

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SEEDS = range(12 if os.environ.get("FULL_SIZE") else 3)
SETTINGS = ("code", "helper", "data", "closure", "file", "environment", "instructions")
VALUES = ("data", "closure", "file", "environment")
EDITS = (*SETTINGS, "comment", "add", "delete", "move", "restart", "kill")

MAKE = """
def rounded(number): return number // {helper}

def make(customer):
    @tool(replay="safe")
    def price(item: str) -> str:
        # {comment}
        SEEN.append(item)
        return f"{{rounded(PRICES['tea'] * {code})}} for {{customer}}"

    @tool(replay="safe")
    def stock(item: str) -> str:
        return Path("stock.txt").read_text() + os.environ["REGION"]

    @tool(needs_approval=False)
    def mail(item: str) -> str:
        return act(f"mail {{item}}") + customer

    tools = [price, stock, mail, look]
    return Agent("shop", model="test-model", instructions="Style {instructions}.", tools=tools)
"""


class Deterministic(Server):
    """Its answer changes with anything that it is sent."""

    def _answer(self, handler, body):
        reply = obedient(body["messages"])
        self.queue.append(
            f"{reply} {digest(body['messages'])}" if isinstance(reply, str) else reply
        )
        return super()._answer(handler, body)


@dataclass
class Draft:
    settings: dict = field(default_factory=lambda: dict.fromkeys([*SETTINGS, "comment"], 1))
    prompts: dict = field(default_factory=dict)

    def cells(self, prelude):
        values = self.settings
        data = f"PRICES, SEEN = {{'tea': {600 * values['data']}, 'jam': 1}}, []\n"
        data += f"os.environ['REGION'] = 'r{values['environment']}'\n"
        data += f"Path('stock.txt').write_text('s{values['file']}');"
        return {
            "load": f"{prelude}\n%load_ext durable_agent\n{TOOLS}",
            "data": data,
            "make": MAKE.format(**values),
            "agent": f"shop = make('c{values['closure']}')",
            **self.prompts,
        }

    def add(self, chance, calls=None):
        name = f"p{chance.getrandbits(30)}"
        calls = calls or chance.sample(["price", "stock", "mail"], chance.randint(1, 2))
        text = chance.choice([" ", "\n"]).join(f"use {tool} {name}" for tool in calls)
        is_alone = len(self.prompts) > 2 and chance.random() < 0.3
        cell = f"{name} = shop.run({text!r})" if is_alone else f"%%agent shop --to {name}\n{text}"
        cells = list(self.prompts.items())
        cells.insert(chance.randint(0, len(cells)), (name, cell))
        self.prompts = dict(cells)
        return name

    def edit(self, kind, chance):
        names = list(self.prompts)
        if kind in self.settings:
            self.settings[kind] = chance.choice([n for n in (1, 2, 3) if n != self.settings[kind]])
        elif kind == "add":
            self.add(chance)
        elif kind == "delete" and len(names) > 2:
            del self.prompts[chance.choice(names[:-1])]
        elif kind == "move":
            names.append(names.pop(chance.randrange(len(names) - 1)))
            self.prompts = {name: self.prompts[name] for name in names}


class Trial:
    def __init__(self, folder, seed, prelude=""):
        self.chance, self.draft, self.prelude = random.Random(seed), Draft(), prelude
        self.servers, self.approvals, self.history = (
            [Deterministic(), Deterministic()],
            Counter(),
            [],
        )
        for name in ("edited", "fresh"):
            (folder / name).mkdir()
        self.world = World(folder / "edited")
        self.notebook, self.fresh = (
            Notebook(folder / n / "shop.ipynb") for n in ("edited", "fresh")
        )

    def start(self):
        self.notebook.start(OPENAI_BASE_URL=self.servers[0].url)

    def run(self):
        self.start()
        self.fresh.start(OPENAI_BASE_URL=self.servers[1].url)
        for calls in (["price", "stock"], ["mail", "price"], ["stock", "price"]):
            self.draft.add(self.chance, calls)
        self.check()
        for kind in self.chance.sample(EDITS, len(EDITS)):
            self.history.append(kind)
            if kind == "kill":
                self.kill_in_a_call()
                self.draft.edit(self.chance.choice(VALUES), self.chance)
            elif kind == "restart" or self.chance.random() < 0.2:
                self.notebook.close(now=False)
                self.start()
            self.draft.edit(kind, self.chance)
            self.check()

    def write(self):
        self.notebook.cells = self.draft.cells(self.prelude)
        self.notebook.save()

    def kill_in_a_call(self):
        name = f"p{self.chance.getrandbits(30)}"
        self.draft.prompts[name] = f"%%agent shop --to {name}\nuse price {name}\nuse look {name}"
        self.write()
        self.world.hold(f"look {name}")
        for key in self.notebook.cells:
            self.notebook.send(key)
        self.world.reached(f"look {name}")
        self.notebook.kill()
        self.world.release(f"look {name}")
        self.start()

    def check(self):
        self.write()
        self.notebook.run_all()
        runs = f"[{', '.join(self.draft.prompts)}]"
        while (gates := self.gates(runs)) is not None:
            for run, code, item, reason in gates:
                assert "repeat" in reason, f"A gate without a warning, after {self.history}"
                self.approvals[f"mail {item}"] += 1
                self.notebook.value(f"{runs}[{run}].session.approve({code!r})")
        answers = f"[run.output for run in {runs}]"
        self.fresh.cells = self.draft.cells("")
        self.fresh.cells["load"] += f"\n%agent journal empty-{len(self.history)}.duckdb"
        self.fresh.save()
        self.fresh.run_all()
        assert self.notebook.value(answers) == self.fresh.value(answers), (
            f"A stale answer, after {self.history}"
        )
        paid = Counter(json.dumps(body) for body in self.servers[0].requests)
        assert max(paid.values()) == 1, f"A request was paid for twice, after {self.history}"
        for effect, times in Counter(self.world.effects).items():
            if effect.startswith("mail"):
                assert times <= 1 + self.approvals[effect], f"A silent repeat, after {self.history}"

    def gates(self, runs):
        """None once every run is done."""
        self.notebook.until(
            f"all(r.status == 'done' for r in {runs}) or any(r.pending for r in {runs})"
        )
        gate = "n, s.code, s.input['item'], r.reason"
        found = f"[({gate}) for n, r in enumerate({runs}) for s in r.pending]"
        return (
            None
            if self.notebook.value(f"all(r.status == 'done' for r in {runs})")
            else self.notebook.value(found)
        )

    def close(self):
        for each in (self.notebook, self.fresh, *self.servers):
            each.close()


@pytest.fixture
def trial(tmp_path):
    made = []

    def run(seed, prelude=""):
        made.append(Trial(tmp_path, seed, prelude))
        made[0].run()

    yield run
    for each in made:
        each.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_guarantee_11_run_all_gives_what_an_empty_journal_gives(trial, seed):
    trial(seed)


BLIND = """
from durable_agent._features.reuse.comparing import Comparer as _Comparer
_Comparer.whole = getattr(_Comparer, "whole", _Comparer.present)
_Comparer.present = lambda self, name, reading: None if {} else self.whole(name, reading)
"""
LEFT_OUT = {
    "code": BLIND.format("name.startswith('code:')"),
    "globals": BLIND.format("name == 'value:PRICES'"),
    "closures": BLIND.format("name.endswith('@make')"),
    "files": BLIND.format("name.startswith('file:')"),
    "environment": BLIND.format("name.startswith('env:')"),
    "agent": "from durable_agent._features.reuse import comparing as _c\n"
    "_c._changes_to_agent = lambda *_: []",
    "page": "from durable_agent._core.matching import RequestMatcher as _C\n"
    "_C.misplaced = lambda *_: None",
}


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_property_fails_without_each_kind_of_input(trial, kind):
    with pytest.raises(AssertionError, match="A stale answer"):
        trial(0, LEFT_OUT[kind])
