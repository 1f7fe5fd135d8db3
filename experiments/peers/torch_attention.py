"""NSSR and SASRec in plain PyTorch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def drop(x: Tensor, rate: float) -> Tensor:
    """Dropout from one random number a row and one a column, as cheap as ours once compiled."""
    rows = torch.randint(-(2**31), 2**31 - 1, (*x.shape[:-1], 1), dtype=torch.int32, device=x.device)
    columns = torch.randint(-(2**31), 2**31 - 1, x.shape[-1:], dtype=torch.int32, device=x.device)
    return torch.where((rows ^ columns) * -1640531535 >= int((rate - 0.5) * 2**32), x / (1 - rate), 0)


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, rate: float) -> None:
        super().__init__()
        self.heads, self.rate = heads, rate
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.hidden, self.output = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.first_norm, self.second_norm = nn.LayerNorm(dim, 1e-8), nn.LayerNorm(dim, 1e-8)
        for layer in (self.query, self.key, self.value, self.hidden, self.output):
            nn.init.xavier_uniform_(layer.weight)
        for layer in (self.hidden, self.output):
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        normed = self.first_norm(x)
        if self.heads == 1:
            projections = normed @ (self.query.weight.T @ self.key.weight), x, self.value(x)
        else:
            projections = self.query(normed), self.key(x), self.value(x)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projections)
        if x.is_cuda:
            attended = functional.scaled_dot_product_attention(q, k, v, visible, self.rate)
        else:  # the CPU's fused kernel has no dropout, and its stand-in is slower than this
            logits = torch.where(visible, (q * q.shape[-1] ** -0.5) @ k.mT, -torch.inf)
            attended = drop(logits.softmax(-1), self.rate) @ v
        x = self.second_norm(attended.transpose(1, 2).flatten(2) + normed)
        return x + drop(self.output(drop(self.hidden(x).relu(), self.rate)), self.rate)


class Network(nn.Module):
    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        super().__init__()
        dim, self.rate, self.c = settings["dim"], settings["dropout"], settings["negative_weight"]
        self.halved = settings["dtype"] == "bfloat16"
        self.positions = nn.Parameter(0.02 * torch.randn(settings["max_len"], dim))
        self.blocks = nn.ModuleList(
            Block(dim, settings["heads"], self.rate) for _ in range(settings["blocks"])
        )
        self.h = nn.Parameter(torch.full((dim,), 0.1 if name == "nssr" else 1.0))

    def forward(self, vectors: Tensor, positions: Tensor, segments: Tensor, gram: Tensor | None) -> Tensor:
        """The summed loss, from the vectors of the inputs, the targets and, for SASRec, the negatives."""
        x = drop(vectors[0] + functional.embedding(positions, self.positions), self.rate)
        visible = (segments[:, :, None] == segments[:, None, :]).tril()[:, None]
        with torch.autocast(x.device.type, torch.bfloat16, self.halved, cache_enabled=False):
            for block in self.blocks:
                x = block(x, visible)
        mask = segments > 0
        queries = x * self.h * mask[..., None]
        positive = (queries * vectors[1]).sum(-1)
        if gram is None:
            negative = (queries * vectors[2]).sum(-1)
            return ((functional.softplus(-positive) + functional.softplus(negative)) * mask).sum()
        return ((queries @ gram) * queries).sum() + ((1 - self.c) * positive**2 - 2 * positive).sum()
