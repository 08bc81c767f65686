"""Derivatives of graphs, by CasADi."""

from __future__ import annotations

from evocontrol.trace.graph import Graph


def jacobian(graph: Graph, argument: int) -> Graph:
    """The derivatives of the outputs by one argument, row by row: outputs × elements."""
    import casadi

    from evocontrol.trace.symbolic import expressions, to_graph

    if not (graph.outputs and graph.arguments[argument]):
        return Graph(graph.arguments, (), (), ())
    symbols, outputs = expressions(graph)
    # In reverse mode, a NaN on the untaken side of a `where` would spoil the derivative.
    matrix = casadi.jacobian(outputs, symbols[argument], {"allow_reverse": False})
    return to_graph(symbols, casadi.vec(matrix.T), graph.tables)
