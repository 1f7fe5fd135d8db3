"""`python -m experiments.reproduce TARGET`: the papers' tables and figures, ours beside theirs."""

from experiments import (
    best,
    cited,
    claims,
    cold_items,
    event_types,
    graph_paper,
    leaderboard,
    live_records,
    next_period,
    records,
    stream_records,
    streams,
    ties,
)
from experiments.command import Target, application
from experiments.nssr_paper import curves, equal_search, tables, tuning

BOTH = "ml-1m,beauty"

TARGETS = {
    "table2": Target(tables.table2, 1, BOTH),
    "table3": Target(tables.accuracy, 20),
    "seeds": Target(tables.seeds, 2),
    "table4": Target(tables.accuracy, 20, "beauty"),
    "table5": Target(tables.accuracy, 5, "foursquare-tky"),
    "table6": Target(tables.table6, 6, BOTH),
    "table7": Target(tables.table7, 8, BOTH),
    "table8": Target(tables.table8, 8, BOTH),
    "table9": Target(tables.table9, 3),
    "figure2": Target(curves.figure2, 12),
    "figure3": Target(curves.figure3, 8),
    "figure4": Target(curves.figure4, 10),
    "figure5": Target(curves.figure5, 1),
    "timing": Target(tables.timing, 1),
    "tuning": Target(tuning.tuning, 15),
    "equal-search": Target(equal_search.equal_search, 60),
    "pop-variants": Target(tables.pop_variants, 1, "beauty"),
    "stream-table2": Target(graph_paper.table2, 1),
    "stream-table3": Target(graph_paper.table3, 1),
    "stream-figure2": Target(graph_paper.figure2, 2),
    "stream-figure3": Target(graph_paper.figure3, 1),
    "stream-tuning": Target(graph_paper.tuning, 5),
    "stream-variants": Target(graph_paper.variants, 1),
    "cited": Target(cited.cited, 30),
    "leaderboard": Target(leaderboard.leaderboard, 120, leaderboard.LOGS),
    "next-period": Target(next_period.next_period, 15, next_period.LOGS),
    "last-baskets": Target(next_period.last_baskets, 5, next_period.BASKET_LOGS),
    "records": Target(records.records, 20, records.LOGS),
    "cold-items": Target(cold_items.cold_items, 3, cold_items.LOGS),
    "event-types": Target(event_types.event_types, 4, event_types.LOGS),
    "best": Target(best.best, 6, f"{streams.COMPARED},tokyo-stand-in"),
    "stream-records": Target(stream_records.records, 30, streams.COMPARED),
    "live-records": Target(live_records.records, 20, streams.COMPARED),
    "ties": Target(ties.ties, 1),
    "claims": Target(claims.claims, 0),
}
app = application(TARGETS)

if __name__ == "__main__":
    app(prog_name="python -m experiments.reproduce")
