"""import-linter compares siblings. This also finds a cycle through a package's `__init__`."""

import graphlib

import grimp
import pytest

pytestmark = pytest.mark.once


def test_no_module_imports_itself_by_any_route():
    graph = grimp.build_graph("tickwire", "tickwire_transports", cache_dir=None)
    # grimp does not know the C modules, and takes an import of one for an import of its package.
    in_c = ("tickwire.sync._native", "tickwire.sync")
    [only] = graph.get_import_details(importer=in_c[0], imported=in_c[1])
    assert only["line_contents"] == "from tickwire.sync import _speedups"
    graph.remove_import(importer=in_c[0], imported=in_c[1])
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "tickwire._engine.remote" in imports["tickwire._engine.core"]
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises for a cycle
    assert len(order) == len(graph.modules)
