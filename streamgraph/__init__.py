"""The incremental item graph of Schmitt and Spinosa (2020): learn one event, recommend, repeat."""

from typing import TYPE_CHECKING, Any

from streamgraph.atomic import replacing
from streamgraph.catalogue import ALGORITHMS, create, load, load_with_extra
from streamgraph.evaluation import Report, Timing, metrics, prequential
from streamgraph.graph import Graph
from streamgraph.model import Learner, StreamModel
from streamgraph.strategies import EdgeWeight, InDegree, PathCount

if TYPE_CHECKING:
    from streamgraph.isgd import ISGD

__all__ = [
    "ALGORITHMS",
    "ISGD",
    "EdgeWeight",
    "Graph",
    "InDegree",
    "Learner",
    "PathCount",
    "Report",
    "StreamModel",
    "Timing",
    "create",
    "load",
    "load_with_extra",
    "metrics",
    "prequential",
    "replacing",
]


def __getattr__(name: str) -> Any:
    if name == "ISGD":  # on demand, since it loads NumPy
        from streamgraph.isgd import ISGD

        return ISGD
    raise AttributeError(f"module 'streamgraph' has no attribute {name!r}")
