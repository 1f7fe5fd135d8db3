"""Training in plain PyTorch, sharing no code with ours: a speed peer, and a check on the loss."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from experiments.peers.torch_attention import Network
from experiments.peers.torch_baselines import BASELINES
from experiments.peers.turns import hand_over


def rows_of(users: np.ndarray, items: np.ndarray, settings: dict[str, Any], packed: bool) -> Tensor:
    """Inputs, targets, positions, segments and users, as [5, rows, max_len]. Packing is best fit."""
    max_len, firsts = settings["max_len"], np.flatnonzero(np.diff(users, prepend=-1))
    windows = [
        (history[max(0, end - max_len - 1) : end], user)
        for history, user in zip(np.split(items, firsts[1:]), users[firsts], strict=True)
        for end in range(len(history), 1, -max_len)[: None if settings["history"] == "all" else 1]
    ]
    cells, rows = np.zeros((5, len(windows), max_len), np.int64), 0
    rows_by_room = defaultdict[int, list[int]](list)
    for segment, (window, user) in enumerate(sorted(windows, key=lambda pair: -len(pair[0])), 1):
        n = len(window) - 1
        room = next((room for room in range(n, max_len) if packed and rows_by_room[room]), max_len)
        row, rows = (rows, rows + 1) if room == max_len else (rows_by_room[room].pop(), rows)
        planes = window[:-1], window[1:], range(n - 1, -1, -1), [segment] * n, [user] * n
        cells[:, row, max_len - room : max_len - room + n] = planes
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
    cells = rows_of(users, items, settings, packed).to(place)
    if name in BASELINES:
        counts = torch.from_numpy(np.bincount(items, minlength=n_items)).float()
        network: nn.Module = BASELINES[name](settings, counts, users.max() + 1).to(place)
        tables = []
    else:
        network = Network(name, settings).to(place)
        tables = [table := nn.Parameter(0.02 * torch.randn(n_items, settings["dim"], device=place))]
        table.grad = torch.zeros_like(table)
    groups = [
        {
            "params": [p for p in (*tables, *network.parameters()) if (p.ndim > 1) == matrices],
            "weight_decay": decay,
        }
        for matrices, decay in ((True, settings["weight_decay"]), (False, 0.0))
    ]
    rate = torch.tensor(settings["learning_rate"], device=place)
    optimizer = torch.optim.AdamW(groups, rate, (0.9, 0.98), fused=True, capturable=rate.is_cuda)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / 50, total_iters=50)
    loss_of = torch.compile(network, dynamic=False) if compiled else network
    total = torch.zeros((), device=place)

    def backward(summed: Tensor, batch: Tensor) -> None:
        (summed / batch[3].count_nonzero()).backward()
        total.add_(summed.detach())

    def attention_gradients(batch: Tensor) -> None:
        ids, gram = batch[:2], None
        if name == "nssr":
            gram = (network.c * (table.detach().T @ table.detach())).requires_grad_()
        else:
            ids = torch.cat([ids, (ids[1:] + torch.randint_like(ids[1:], 1, n_items)) % n_items])
        vectors = functional.embedding(ids, table.detach()).requires_grad_()
        backward(loss_of(vectors, batch[2], batch[3], gram), batch)
        # The table's gradient by hand, into one buffer: a single pass, however large the table is.
        if gram is None:
            table.grad.zero_()
        else:
            torch.mm(table.detach(), network.c * (gram.grad + gram.grad.T), out=table.grad)
        table.grad.index_add_(0, ids.flatten(), vectors.grad.flatten(0, 2))

    def step(batch: Tensor) -> None:
        if name in BASELINES:
            backward(loss_of(batch), batch)
        else:
            attention_gradients(batch)
        optimizer.step()
        network.zero_grad()

    take_step = as_cuda_graph(step) if compiled and rate.is_cuda else step
    positions = int(cells[3].count_nonzero())
    while True:
        started = time.perf_counter()
        total.zero_()
        slots = torch.arange(cells.shape[1], device=place)
        epoch = cells.new_zeros((steps, -(-len(slots) // steps), len(cells), settings["max_len"]))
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
