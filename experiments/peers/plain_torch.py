"""NSSR and SASRec in plain PyTorch, sharing no code with ours: a speed peer, and a check on the loss."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.peers.turns import hand_over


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
        dim, self.rate, self.c = settings["dim"], settings["dropout"], settings.get("negative_weight", 0)
        self.positions = nn.Parameter(0.02 * torch.randn(settings["max_len"], dim))
        self.blocks = nn.ModuleList(
            Block(dim, settings["heads"], self.rate) for _ in range(settings["blocks"])
        )
        self.h = nn.Parameter(torch.full((dim,), 0.1 if name == "nssr" else 1.0))

    def forward(self, vectors: Tensor, positions: Tensor, segments: Tensor, gram: Tensor | None) -> Tensor:
        """The summed loss, from the vectors of the inputs, the targets and, for SASRec, the negatives."""
        x = drop(vectors[0] + functional.embedding(positions, self.positions), self.rate)
        visible = (segments[:, :, None] == segments[:, None, :]).tril()[:, None]
        for block in self.blocks:
            x = block(x, visible)
        mask = segments > 0
        queries = x * self.h * mask[..., None]
        positive = (queries * vectors[1]).sum(-1)
        if gram is None:
            negative = (queries * vectors[2]).sum(-1)
            return ((functional.softplus(-positive) + functional.softplus(negative)) * mask).sum()
        return ((queries @ gram) * queries).sum() + ((1 - self.c) * positive**2 - 2 * positive).sum()


def rows_of(users: np.ndarray, items: np.ndarray, max_len: int, packed: bool) -> Tensor:
    """Inputs, targets, positions and segments, as [4, rows, max_len]. Packing is best fit, longest first."""
    histories = [part[-max_len - 1 :] for part in np.split(items, np.flatnonzero(np.diff(users)) + 1)]
    cells, rows, rows_by_room = (
        np.zeros((4, len(histories), max_len), np.int64),
        0,
        defaultdict[int, list[int]](list),
    )
    for segment, history in enumerate(sorted(histories, key=len, reverse=True), 1):
        if not (n := len(history) - 1):
            break
        room = next((room for room in range(n, max_len) if packed and rows_by_room[room]), max_len)
        row, rows = (rows, rows + 1) if room == max_len else (rows_by_room[room].pop(), rows)
        first = max_len - room
        cells[:, row, first : first + n] = history[:-1], history[1:], range(n - 1, -1, -1), [segment] * n
        rows_by_room[room - n].append(row)
    return torch.from_numpy(cells[:, :rows])


def as_cuda_graph(step: Callable[[Tensor], None]) -> Callable[[Tensor], None]:
    """`step` as one launch, optimiser included. The first call compiles it and records it."""
    graph, recorded = torch.cuda.CUDAGraph(), list[Tensor]()

    def replay(batch: Tensor) -> None:
        if recorded:
            recorded[0].copy_(batch)
            graph.replay()
            return
        recorded.append(batch.clone())
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            step(recorded[0])
        with torch.cuda.graph(graph, stream=stream):
            step(recorded[0])

    return replay


def work(
    events: str,
    name: str,
    settings: dict[str, Any],
    steps: int,
    n_items: int,
    device: str,
    packed: bool,
    compiled: bool,
) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    place = "cpu" if device == "cpu" else "cuda"
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # as JAX's default
    users, items = np.load(events)
    cells = rows_of(users, items, settings["max_len"], packed).to(place)
    network = Network(name, settings).to(place)
    table = nn.Parameter(0.02 * torch.randn(n_items, settings["dim"], device=place))
    table.grad = torch.zeros_like(table)
    groups = [
        {
            "params": [p for p in (table, *network.parameters()) if (p.ndim > 1) == matrices],
            "weight_decay": decay,
        }
        for matrices, decay in ((True, settings["weight_decay"]), (False, 0.0))
    ]
    rate = torch.tensor(settings["learning_rate"], device=place)
    optimizer = torch.optim.AdamW(groups, rate, (0.9, 0.98), fused=True, capturable=rate.is_cuda)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / 50, total_iters=50)
    loss_of = torch.compile(network, dynamic=False) if compiled else network
    total = torch.zeros((), device=place)

    def step(batch: Tensor) -> None:
        ids, gram = batch[:2], None
        if name == "nssr":
            gram = (network.c * (table.detach().T @ table.detach())).requires_grad_()
        else:
            ids = torch.cat([ids, (ids[1:] + torch.randint_like(ids[1:], 1, n_items)) % n_items])
        vectors = functional.embedding(ids, table.detach()).requires_grad_()
        summed = loss_of(vectors, batch[2], batch[3], gram)
        (summed / batch[3].count_nonzero()).backward()
        total.add_(summed.detach())
        # The table's gradient by hand, into one buffer: a single pass, however large the table is.
        if gram is None:
            table.grad.zero_()
        else:
            torch.mm(table.detach(), network.c * (gram.grad + gram.grad.T), out=table.grad)
        table.grad.index_add_(0, ids.flatten(), vectors.grad.flatten(0, 2))
        optimizer.step()
        network.zero_grad()

    take_step = as_cuda_graph(step) if compiled and rate.is_cuda else step
    positions = int(cells[3].count_nonzero())
    while True:
        started = time.perf_counter()
        total.zero_()
        slots = torch.arange(cells.shape[1], device=place)
        epoch = cells.new_zeros((steps, -(-len(slots) // steps), 4, settings["max_len"]))
        epoch[slots % steps, slots // steps] = cells[:, torch.randperm(len(slots))].transpose(0, 1)
        for batch in epoch.transpose(1, 2).contiguous():
            take_step(batch)
            if warm_up.last_epoch < warm_up.total_iters:
                warm_up.step()
        loss = float(total) / positions
        seconds = time.perf_counter() - started
        hand_over(
            seconds=seconds,
            loss=loss,
            steps=steps,
            positions=positions,
            versions=f"PyTorch {torch.__version__}",
        )
