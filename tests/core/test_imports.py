import graphlib

import grimp

ENTANGLED = ("_api", "_cluster", "_features", "_runtime")
"""The handles refer to each other, and so do the engine and its parts."""


def test_no_other_module_is_in_an_import_cycle_even_for_type_checking():
    graph = grimp.build_graph("durable_agent", cache_dir=None)
    imports = {
        module: graph.find_modules_directly_imported_by(module)
        for module in graph.modules
        if module.partition(".")[2].partition(".")[0] not in ENTANGLED
    }
    assert len(imports) > 250
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules
