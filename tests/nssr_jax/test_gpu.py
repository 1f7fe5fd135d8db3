import jax
import numpy as np
import pytest

import nssr_jax as nj
from tests.helpers import LEARNED, TRANSFORMERS, ring_log

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def needs_a_gpu():
    assert jax.default_backend() == "gpu"


def test_the_gram_loss_keeps_full_precision():
    rng = np.random.default_rng(0)
    queries, table = rng.normal(size=(2, 512, 64)).astype(np.float32)
    scores, truth = queries.astype(float) @ table.T.astype(float), np.eye(512)
    dense = (np.where(truth, 1, 0.5) * (truth - scores) ** 2).sum() - 512
    expected = (2 * np.where(truth, 1, 0.5) * (scores - truth)) @ table.astype(float)
    loss, gradient = jax.value_and_grad(nj.losses.non_sampling_loss)(
        queries, table, np.arange(512), np.ones(512, bool), 0.5
    )
    assert float(loss) == pytest.approx(dense, rel=1e-5)
    np.testing.assert_allclose(gradient, expected, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("model", [*LEARNED, *TRANSFORMERS], ids=lambda model: model.name)
def test_trains_ranks_and_reloads(model, tmp_path):
    split = nj.leave_one_out(ring_log())
    nj.fit(model, split.train, epochs=25).save(tmp_path)
    assert nj.evaluate(nj.load(tmp_path), split.test, ks=[3])["hit@3"] > 0.9
