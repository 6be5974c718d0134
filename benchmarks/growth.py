"""The measures that set a long session, document or journal beside a short one."""

import contextlib

from .bench import Bench
from .results import Results, Row, against, figure, new_samples, ratios
from .sizes import Sizes


def counts(bench: Bench, sizes: Sizes, results: Results) -> None:
    with bench.file() as path:
        results.counts = bench.own("counts", path=path, turns=min(sizes.long, 200))


def long_session(bench: Bench, sizes: Sizes, results: Results) -> None:
    lengths, times = {"short": sizes.long // 100, "ours": sizes.long}, new_samples()
    with bench.file() as short, bench.file() as long:
        files = {"short": short, "ours": long}
        for name, turns in lengths.items():
            results.curves["ours"] = bench.trial("run", "ours", path=files[name], turns=turns)[
                "curve"
            ]
        for _ in range(2 * sizes.rounds):
            for name, turns in lengths.items():
                with bench.file(files[name]) as path:
                    figures = bench.own("go_on", path=path, turns=turns, more=sizes.window)
                times[name].append(figures["ms_a_turn"])
    results.samples["long"] = times
    measure, early = f"Turn {sizes.long:,}", f"turn {lengths['short']:,}"
    values, detail = ratios(times["ours"], times["short"]), against(times, "short", "ms", early)
    results.rows.append(Row(f"{measure} against {early}", values, "× the time", ("≤", 1.2), detail))


def document(bench: Bench, sizes: Sizes, results: Results) -> None:
    found = []
    for turns in (sizes.long // 10, sizes.long):
        with bench.file() as path:
            found.append(bench.own("grow_document", path=path, turns=turns))
    small, large = found
    results.rows.append(
        Row(
            f"A document that grows by an item a turn, {sizes.long:,} turns against a tenth",
            [large["event_bytes"] / small["event_bytes"]],
            "× the bytes of changes",
            ("≤", 12),
            f"the closed file: {figure(large['file_bytes'] / 1e6)} MB against "
            f"{figure(small['file_bytes'] / 1e6)}",
        )
    )


def large_journal(bench: Bench, sizes: Sizes, results: Results) -> None:
    events, times, resident = (
        {"small": sizes.events // 100, "ours": sizes.events},
        new_samples(),
        [],
    )
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(bench.file()) for name in events}
        for name, path in files.items():
            bench.own("fill", path=path, events=events[name], turns=sizes.filler)
            bench.trial("run", "ours", path=path, turns=sizes.filler)
            bench.trial("settle", "ours", path=path)
        for _ in range(sizes.rounds):
            for name, original in files.items():
                with bench.file(original) as path:
                    figures = bench.own("open_list_resume", path=path, turns=sizes.filler)
                times[name].append(figures["ms"])
            resident.append(figures["megabytes"])
    results.samples["large"] = times
    results.rows += [
        Row(
            f"{sizes.events:,} events in {figures['sessions']:,} sessions: open, list, resume one",
            ratios(times["ours"], times["small"]),
            f"× the time at {events['small']:,}",
            ("<", 3),
            against(times, "small", "ms", "the small one"),
        ),
        Row("… resident", resident, " MB", ("<", 400)),
    ]
