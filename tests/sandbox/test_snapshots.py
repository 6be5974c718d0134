"""Trees, chunks and merges, with no process and no journal."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from durable_agent._sandbox import packs
from durable_agent._sandbox.differences import described, reader
from durable_agent._sandbox.entries import CHUNK, Entry, Malformed, chunks_of, id_of, store_file
from durable_agent._sandbox.source import without_secrets
from durable_agent._sandbox.tree import Tree

pytestmark = pytest.mark.quick


class Memory(dict):
    def put(self, chunk):
        self[id_of(chunk)] = bytes(chunk)
        return id_of(chunk)


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 200), st.integers(0, 2)), max_size=5))
def test_tree_is_a_map_whose_id_depends_only_on_its_entries(batches):
    store, expected = Memory(), {}
    tree = empty = Tree("", store.__getitem__)
    for start, count, size in batches:
        changes = {
            f"f{n}": Entry("link", size) if size else None for n in range(start, start + count)
        }
        before, old, tree = expected, tree, tree.updated(changes, store.put)
        expected = {name: entry for name, entry in (before | changes).items() if entry}
        assert tree.entries() == expected and tree.get(f"f{start}") == expected.get(f"f{start}")
        assert (tree.count, tree.size) == (len(expected), sum(e.size for e in expected.values()))
        assert tree.id == empty.updated(expected, store.put).id
        differing = {name for name in changes if before.get(name) != expected.get(name)}
        assert {name for name, _, _ in old.differences(tree)} == differing


def test_one_change_in_a_large_tree_stores_little():
    store = Memory()
    files = {f"f{n}": Entry("file", 1, "0" * 64) for n in range(10_000)}
    tree = Tree("", store.__getitem__).updated(files, store.put)
    before = sum(map(len, store.values()))
    tree.updated({"f7": None}, store.put)
    assert sum(map(len, store.values())) - before < 10_000


@pytest.mark.parametrize("leaf", [{"a": Entry("folder")}, {}])
def test_forged_tree_cannot_repeat_its_nodes(leaf):
    store = Memory()
    node = Tree("", store.__getitem__).updated(leaf, store.put).id
    for _ in range(7):
        children = ",".join(f'"{digit:x}":["{node}",1,0]' for digit in range(16))
        node = store.put(f'{{"children":{{{children}}}}}'.encode())
    with pytest.raises(Malformed):
        Tree(node, store.__getitem__).entries()


@pytest.mark.parametrize("size", [0, 1, CHUNK, CHUNK + 1, 2 * CHUNK])
def test_file_comes_back_from_its_pack(size):
    store, data = Memory(), (b"0123456" * size)[:size]
    entry = store_file([data[:5], data[5:]], store.put)
    records = [packs.e.Record("", 1, 0, 0, event) for event in packs.packed(store)]
    assert b"".join(chunks_of(entry, packs.unpacked(records).__getitem__)) == data


@pytest.mark.parametrize("cut", [8190, 19_990, 20_000, 20_010])
def test_secret_is_masked_wherever_a_block_ends(monkeypatch, cut):
    monkeypatch.setenv("SHOP_API_KEY", "dummy-4f7c1e9b2a6d8035")
    text = b"caf\xe9\n" * 4000 + b"dummy-4f7c1e9b2a6d8035\n" + b"line\n" * 4000
    masked = b"".join(without_secrets([text[:cut], text[cut:]]))
    assert b"4f7c" not in masked and masked.split(b"\n")[:4000] == text.split(b"\n")[:4000]
    assert masked.endswith(b"line\n" * 4000)


def test_diff_of_long_files_starts_at_their_first_difference():
    store, lines = Memory(), [f"{n}\n" for n in range(50_000)]
    old, new = (
        store_file(["".join(x).encode()], store.put)
        for x in (lines, lines[:40_000] + lines[40_001:])
    )
    read = reader(store.__getitem__)
    diff = described(("a.csv", old, new), read, read, 4000).diff
    assert [line for line in diff.split("\n") if line[:1] in ("+", "-")][2:] == ["-40000"]
    assert "@@ -39998," in diff
