"""Checks of a `Store`'s methods. They run first, because a fault here also fails later checks."""

import json
import string
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from .store_rig import Bench, require, same

_AWKWARD = [
    json.dumps({"z": "a\0b 😀 שלום", "a": [10**200, 1.0, -0.0], "m": "\\u0000"}),
    ' {"z": 1,  "a": 2} ',
    "'); DROP TABLE entries; -- %s ? $1 ../x",
    string.printable[:95],
    "007",
    "007",
]


@contextmanager
def _locked(store: Any) -> Iterator[Any]:
    require(store.acquire(), "acquire() returned a false value, though nobody had the lock.")
    try:
        yield store
    finally:
        store.release()


def _fill(store: Any, entries: list[str]) -> None:
    with _locked(store):
        for number, entry in enumerate(entries):
            store.append(number, entry)


def _expect(store: Any, start: int, expected: list[str]) -> None:
    found = list(store.read(start))
    same(f"The number of entries from read({start})", len(found), len(expected))
    for number, (got, wanted) in enumerate(zip(found, expected, strict=True), start):
        if isinstance(got, str) and len(wanted) > 1000:
            same(f"The length of entry {number}", len(got), len(wanted))
        same(f"Entry {number}", got, wanted)


def entries_come_back_exactly(bench: Bench) -> None:
    _fill(bench.place, _AWKWARD)
    _expect(bench.again(), 0, _AWKWARD)


def long_entry_is_whole(bench: Bench) -> None:
    entries = ["before", json.dumps([*range(400_000)]), "after"]
    _fill(bench.place, entries)
    _expect(bench.again(), 0, entries)


def entries_keep_their_order(bench: Bench) -> None:
    """Uses enough entries to distinguish numeric order from alphabetical order."""
    entries = [f"entry {n * 7 % 101}" for n in range(101)]
    _fill(bench.place, entries)
    for start in (0, 1, 9, 100, 101, 102):
        _expect(bench.again(), start, entries[start:])


def append_is_stored_before_it_returns(bench: Bench) -> None:
    with _locked(bench.place) as store:
        for number in range(3):
            store.append(number, "entry")
            _expect(bench.again(), number, ["entry"])


def taken_number_is_refused(bench: Bench) -> None:
    _fill(bench.place, ["first", "second"])
    with _locked(bench.again()) as store:
        refused = True
        with suppress(Exception):
            store.append(1, "late")
            refused = False
        require(refused, "append() took a number that was in use. It must raise.")
        store.append(2, "third")
        _expect(store, 0, ["first", "second", "third"])


def lock_keeps_others_out(bench: Bench) -> None:
    store: Any = bench.place
    other = bench.again()
    same("The name of the same store, opened again", other.name, store.name)
    with _locked(store):
        for rival in (other, store):
            require(not rival.acquire(), "acquire() returned a true value while the lock was held.")
    with _locked(other):
        pass


def any_thread_may_call(bench: Bench) -> None:
    store: Any = bench.place
    with ThreadPoolExecutor(1) as thread:
        require(thread.submit(store.acquire).result(), "acquire() failed on another thread.")
        store.append(0, "entry")
        thread.submit(_expect, store, 0, ["entry"]).result()
        store.release()
        thread.submit(_fill, store, []).result()


def replace_leaves_only_the_new_entries(bench: Bench) -> None:
    _fill(bench.place, ["a", "b", "c", "d"])
    with _locked(bench.place) as store:
        store.replace(["b", "e"])
        store.append(2, "f")
    _expect(bench.again(), 0, ["b", "e", "f"])


CHECKS = [
    entries_come_back_exactly,
    long_entry_is_whole,
    entries_keep_their_order,
    append_is_stored_before_it_returns,
    taken_number_is_refused,
    lock_keeps_others_out,
    any_thread_may_call,
    replace_leaves_only_the_new_entries,
]
