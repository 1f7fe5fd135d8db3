"""BPR-MF, FPMC, GRU4Rec and Caser in plain PyTorch. Each scores every position of its rows in one pass."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.peers.torch_attention import drop


def table(rows: int, dim: int) -> nn.Embedding:
    embedding = nn.Embedding(rows, dim)
    nn.init.normal_(embedding.weight, std=0.02)
    return embedding


class Baseline(nn.Module):
    """`forward` takes the planes of a batch and returns the summed loss."""

    def __init__(self, settings: dict[str, Any], n_items: int, output_dim: int) -> None:
        super().__init__()
        self.rate, self.negatives, self.n_items = settings["dropout"], settings["negatives"], n_items
        self.inputs, self.outputs = table(n_items, settings["dim"]), table(n_items, output_dim)

    def drop(self, x: Tensor) -> Tensor:
        return drop(x, self.rate) if self.rate else x

    def candidates(self, targets: Tensor) -> Tensor:
        """Each target's vector and then its negatives', as [rows, width, 1 + negatives, dim]."""
        offsets = torch.randint(1, self.n_items, (*targets.shape, self.negatives), device=targets.device)
        return self.outputs(
            torch.cat([targets[..., None], (targets[..., None] + offsets) % self.n_items], -1)
        )

    def bpr(self, queries: Tensor, targets: Tensor, segments: Tensor) -> Tensor:
        scores = (self.candidates(targets) * queries[..., None, :]).sum(-1)
        return (functional.softplus(scores[..., 1:] - scores[..., :1]).mean(-1) * (segments > 0)).sum()


class BPRMF(Baseline):
    def __init__(self, settings: dict[str, Any], counts: Tensor, n_users: int) -> None:
        super().__init__(settings, len(counts), settings["dim"])

    def forward(self, batch: Tensor) -> Tensor:
        items, targets, _, segments, _ = batch
        visible = (segments[:, :, None] == segments[:, None, :]).tril().float()
        return self.bpr(visible @ self.drop(self.inputs(items)) / visible.sum(2, True), targets, segments)


class FPMC(Baseline):
    def __init__(self, settings: dict[str, Any], counts: Tensor, n_users: int) -> None:
        super().__init__(settings, len(counts), 2 * settings["dim"])
        self.users = table(n_users, settings["dim"])

    def forward(self, batch: Tensor) -> Tensor:
        items, targets, _, segments, users = batch
        return self.bpr(torch.cat([self.drop(self.inputs(items)), self.users(users)], -1), targets, segments)


class GRU4Rec(Baseline):
    """`nn.GRU` cannot reset inside a row, so this one gets a history a row; its loss skips the padding."""

    def __init__(self, settings: dict[str, Any], counts: Tensor, n_users: int) -> None:
        super().__init__(settings, len(counts), settings["dim"] + 1)
        self.gru = nn.GRU(settings["dim"], settings["dim"], batch_first=True)
        self.chances = nn.Buffer((counts + 1) ** 0.75 / ((counts + 1) ** 0.75).sum())

    def forward(self, batch: Tensor) -> Tensor:
        items, targets, _, segments, _ = batch
        states, targets = self.gru(self.drop(self.inputs(items)))[0][segments > 0], targets[segments > 0]
        queries = functional.pad(self.drop(states), (0, 1), value=1.0)
        drawn = torch.multinomial(self.chances, self.negatives, replacement=True)
        negative = queries @ self.outputs(drawn).T - (self.chances[drawn] * self.negatives).log()
        negative = negative.masked_fill(targets[:, None] == drawn, -1e9).logsumexp(1)
        return functional.softplus(negative - (queries * self.outputs(targets)).sum(1)).sum()


class Caser(Baseline):
    def __init__(self, settings: dict[str, Any], counts: Tensor, n_users: int) -> None:
        dim, self.window, self.horizon = settings["dim"], settings["window"], settings["horizon"]
        super().__init__(settings, len(counts), 2 * dim + 1)
        filters, self.users = settings["horizontal_filters"], table(n_users, dim)
        self.horizontal = nn.ModuleList(nn.Linear(h * dim, filters, False) for h in range(1, self.window + 1))
        self.bias = nn.Parameter(torch.zeros(self.window * filters))
        self.vertical = nn.Parameter(
            torch.randn(settings["vertical_filters"], self.window) / self.window**0.5
        )
        self.hidden = nn.Linear(self.window * filters + settings["vertical_filters"] * dim, dim)

    def forward(self, batch: Tensor) -> Tensor:
        items, targets, _, segments, users = batch

        def earlier(x: Tensor, lag: int) -> Tensor:
            return functional.pad(x, (0, 0, lag, -lag)) * reaches[lag][..., None]

        lags = range(max(self.window, self.horizon))
        reaches = [(functional.pad(segments, (lag, -lag)) == segments) & (segments > 0) for lag in lags]
        x = self.inputs(items)
        image = torch.stack([earlier(x, lag) for lag in range(self.window)], 2)
        pooled = []
        for height, filters in enumerate(self.horizontal, 1):
            values = filters(image[:, :, :height].flatten(2))
            pooled.append(
                torch.stack([earlier(values, lag) for lag in range(self.window - height + 1)]).amax(0)
            )
        vertical = (self.vertical[..., None] * image[:, :, None]).sum(3).flatten(2)
        features = self.drop(torch.cat([(torch.cat(pooled, -1) + self.bias).relu(), vertical], -1))
        queries = torch.cat(
            [self.hidden(features).relu(), self.users(users), torch.ones_like(x[..., :1])], -1
        )
        candidates, total = self.candidates(targets), x.new_zeros(())
        for lag in range(self.horizon):
            scores = (candidates * earlier(queries, lag)[..., None, :]).sum(-1)
            losses = functional.softplus(-scores[..., 0]) + functional.softplus(scores[..., 1:]).sum(-1)
            total = total + (losses * reaches[lag]).sum()
        return total


BASELINES = {"bpr-mf": BPRMF, "fpmc": FPMC, "gru4rec": GRU4Rec, "caser": Caser}
