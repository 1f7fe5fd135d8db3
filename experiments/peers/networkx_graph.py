"""The graph paper as it is written, on NetworkX: the speed baseline, and the tests' oracle."""

import heapq
from collections import Counter
from collections.abc import Hashable
from typing import Any

import networkx as nx


class PaperGraph:
    def __init__(self, strategy: str, recent: int = 3, rho: float = 0.9, exclude_seen: bool = True) -> None:
        self.strategy, self.recent, self.rho, self.exclude_seen = strategy, recent, rho, exclude_seen
        self.graph = nx.DiGraph()
        self.arrival: dict[Hashable, int] = {}
        self.sequences: dict[Hashable, list[Hashable]] = {}

    def learn(self, user: Hashable, item: Hashable, time: Any = None) -> None:
        """Algorithm 1."""
        if item not in self.graph:
            self.graph.add_node(item)
            self.arrival[item] = len(self.arrival)
        if user in self.sequences:
            last = self.sequences[user][-1]
            if self.graph.has_edge(last, item):
                self.graph[last][item]["weight"] *= self.rho
            else:
                self.graph.add_edge(last, item, weight=1.0)
        self.sequences.setdefault(user, []).append(item)

    def recommend(self, user: Hashable, k: int = 10) -> list[Hashable]:
        """Section 3.2."""
        if user not in self.sequences:
            return []
        seen = set(self.sequences[user]) if self.exclude_seen else set()
        costs, arrival = self._costs(self.sequences[user]), self.arrival
        candidates = [(cost, arrival[item], item) for item, cost in costs.items() if item not in seen]
        return [item for _, _, item in heapq.nsmallest(k, candidates)]

    def _costs(self, sequence: list[Hashable]) -> dict[Hashable, float]:
        """Each candidate's value, lower being better."""
        graph, last = self.graph, sequence[-1]
        # In-degree centrality is the in-degree over a constant, so the order is the same.
        if self.strategy == "in_degree":
            return {item: -degree for item, degree in graph.in_degree()}
        if self.strategy == "in_degree_li":
            return {item: -degree for item, degree in graph.in_degree(graph.successors(last))}
        if self.strategy == "edge_weight_li":
            return {item: weight for _, item, weight in graph.out_edges(last, data="weight")}
        sources = set(sequence if self.strategy.endswith("_su") else sequence[-self.recent :])
        edges = graph.out_edges(sources, data="weight")
        if self.strategy.startswith("path_count"):
            return {item: -n for item, n in Counter(item for _, item, weight in edges if weight < 1).items()}
        lowest: dict[Hashable, float] = {}
        for _, item, weight in edges:
            if weight < lowest.get(item, 1):
                lowest[item] = weight
        return lowest
