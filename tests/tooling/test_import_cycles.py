"""import-linter compares siblings. This also finds a cycle through a package's `__init__`."""

import graphlib

import grimp
import pytest

pytestmark = pytest.mark.once


def test_no_module_imports_itself_by_any_route():
    graph = grimp.build_graph("tickwire", "tickwire_transports", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "tickwire._engine.remote" in imports["tickwire._engine.core"]
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises for a cycle
    assert len(order) == len(graph.modules)
