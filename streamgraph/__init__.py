"""The incremental item graph of Schmitt and Spinosa (2020): learn one event, recommend, repeat."""

from typing import TYPE_CHECKING, Any

from streamgraph.atomic import locked, replacing
from streamgraph.catalogue import ALGORITHMS, create, load, load_with_extra
from streamgraph.counting import BuyAgain, Pop, RecentPop
from streamgraph.evaluation import Examiner, Report, Timing, in_baskets, metrics, prequential
from streamgraph.fused import Evidence, Fused, Trail
from streamgraph.graph import Graph
from streamgraph.knn import ItemKNN
from streamgraph.ledger import COUNTED_EVENTS, COUNTED_REPEATS, RARE_REPEATS
from streamgraph.model import Learner, StreamModel, require_count
from streamgraph.strategies import EdgeWeight, InDegree, PathCount
from streamgraph.times import NANOSECONDS_FROM, Nanoseconds, nanoseconds

if TYPE_CHECKING:
    from streamgraph.isgd import ISGD, RAISGD

__all__ = [
    "ALGORITHMS",
    "COUNTED_EVENTS",
    "COUNTED_REPEATS",
    "ISGD",
    "NANOSECONDS_FROM",
    "RAISGD",
    "RARE_REPEATS",
    "BuyAgain",
    "EdgeWeight",
    "Evidence",
    "Examiner",
    "Fused",
    "Graph",
    "InDegree",
    "ItemKNN",
    "Learner",
    "Nanoseconds",
    "PathCount",
    "Pop",
    "RecentPop",
    "Report",
    "StreamModel",
    "Timing",
    "Trail",
    "create",
    "in_baskets",
    "load",
    "load_with_extra",
    "locked",
    "metrics",
    "nanoseconds",
    "prequential",
    "replacing",
    "require_count",
]


def __getattr__(name: str) -> Any:
    if name in ("ISGD", "RAISGD"):  # on demand, since they load NumPy
        from streamgraph import isgd

        return getattr(isgd, name)
    raise AttributeError(f"module 'streamgraph' has no attribute {name!r}")
