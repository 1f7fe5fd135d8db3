"""A process for test_sharding.py: `python -m tests.nssr_jax.mesh_run FOLDER [PORT PROCESS]`."""

import re
import sys
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np

import nssr_jax as nj
from nssr_jax.ops import sharding
from tests.helpers import SMALL, ring_log

MODEL = nj.NSSR(dim=6, max_len=12, blocks=1, dropout=0.0, learning_rate=0.001)
RING = ring_log()
# These items do not divide among the devices, and outnumber a step's lookups, as a large catalogue's do.
IDS = np.array([f"{number:05}" for number in range(20_001)], object)
OWNERS, ITEMS = RING.histories.owners(), RING.histories.values * 689
SPLIT = nj.leave_one_out(nj.Log.from_indices(RING.user_ids, IDS, OWNERS, ITEMS, None))
BLOCK_ROWS = 3000  # so that this counts as a large table
WHOLE_TABLE = re.compile(r"f32\[(2000[12],6|6,2000[12])\]")


def train(folder, mesh, epochs, **options):
    with patch.object(sharding, "BLOCK_ROWS", BLOCK_ROWS):
        options |= {"epochs": epochs, "mesh": mesh, "checkpoint": folder, "resume": True}
        return nj.fit(MODEL, SPLIT.train, valid=SPLIT.valid, **options)


def programs():
    return {each.hlo_modules()[0].to_string() for each in jax.devices()[0].client.live_executables()}


def train_in_shards(folder, mesh, epochs):
    """No program has the whole table on a device, and none is made or gathered on the host before the end."""
    ranges, rows, checked = [], sharding.Blocks.rows, []
    earlier = programs()  # such as the gathering at the end of another run

    def check(report):
        assert any("f32[10001,6]" in program for program in programs())
        assert not any(map(WHOLE_TABLE.search, programs() - earlier))
        assert max(ranges) == 10_001 and not gather.called
        checked.append(report.epoch)

    with (
        patch.object(sharding.Blocks, "rows", lambda table, a, b: ranges.append(b - a) or rows(table, a, b)),
        patch.object(sharding, "gather", wraps=sharding.gather) as gather,
    ):
        fitted = train(folder, mesh, epochs, on_epoch=check)
    assert checked[-1] == epochs
    return fitted


if __name__ == "__main__":
    folder, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if cluster else 4)
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        jax.distributed.initialize(address, 2, int(cluster[1]), coordinator_bind_address=address)
    mesh = jax.make_mesh((2,), ("items",)) if cluster else jax.make_mesh((2, 2), ("rows", "items"))
    if cluster:
        train_in_shards(folder, mesh, epochs=1)
        fitted = train_in_shards(folder, mesh, epochs=2)
    else:  # it goes on from a checkpoint of another mesh
        train(folder, jax.make_mesh((4,), ("items",)), epochs=1)
        fitted = train(folder, mesh, epochs=2)
    ranks = nj.rank(fitted, SPLIT.test, mesh=mesh).ranks.seen_excluded
    Path(folder, f"ranks{jax.process_index()}").write_text(str(ranks.tolist()))
    if not cluster:
        # Its draws depend on the devices, so its weights cannot be compared.
        split = nj.leave_one_out(ring_log(items=31))
        ids = split.train.item_ids
        described = split.train.with_items(nj.Items(ids, {"tens": ids.astype(float) // 10}))
        best = nj.fit(nj.Best(**SMALL, blocks=1), described, epochs=10, mesh=mesh)
        assert nj.evaluate(best, split.test, ks=[1], mesh=mesh)["hit@1"] > 0.9
