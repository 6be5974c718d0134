import graphlib

import grimp


def test_no_module_is_in_an_import_cycle_even_for_type_checking():
    graph = grimp.build_graph("durable_agent", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) > 400
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules
