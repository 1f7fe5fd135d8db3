"""A process for test_sharding.py: `python -m tests.nssr_jax.mesh_run FOLDER [PORT PROCESS]`."""

import sys
from pathlib import Path

import jax

import nssr_jax as nj
from nssr_jax.ops import sharding
from nssr_jax.train.trainer import whole_epoch
from tests.helpers import SMALL, epoch_arguments, ring_log

MODEL = nj.NSSR(dim=8, max_len=12, blocks=1, dropout=0.0, learning_rate=0.001)
# 31 items do not divide among the devices.
SPLIT = nj.leave_one_out(ring_log(items=31))


def train(folder, mesh, epochs):
    return nj.fit(
        MODEL, SPLIT.train, valid=SPLIT.valid, epochs=epochs, mesh=mesh, checkpoint=folder, resume=True
    )


if __name__ == "__main__":
    folder, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1 if cluster else 4)
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        jax.distributed.initialize(address, 2, int(cluster[1]), coordinator_bind_address=address)
    mesh = jax.make_mesh((2,), ("items",)) if cluster else jax.make_mesh((2, 2), ("rows", "items"))
    fitted = train(folder, mesh, epochs=2)
    ranks = nj.rank(fitted, SPLIT.test, mesh=mesh).ranks.seen_excluded
    Path(folder, f"ranks{jax.process_index()}").write_text(str(ranks.tolist()))
    if not cluster:
        # Its draws depend on the devices, so its weights cannot be compared.
        ids = SPLIT.train.item_ids
        described = SPLIT.train.with_items(nj.Items(ids, {"tens": ids.astype(float) // 10}))
        best = nj.fit(nj.Best(**SMALL, blocks=1), described, epochs=10, mesh=mesh)
        assert nj.evaluate(best, SPLIT.test, ks=[1], mesh=mesh)["hit@1"] > 0.9
        # No device may ever hold the whole of a large table.
        with sharding.using(jax.make_mesh((4,), ("items",))):
            arguments = epoch_arguments(MODEL, 40_000, (1, 2, 8), sharding.spread)
            program = jax.jit(whole_epoch, static_argnums=0).lower(*arguments).compile().as_text()
        assert "f32[10000,8]" in program and "f32[40000,8]" not in program
