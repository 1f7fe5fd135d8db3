"""HSTU, BSARec and BERT4Rec against their papers' equations in NumPy, one history at a time."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import nssr_jax as nj
from nssr_jax.data.packing import lay_out
from nssr_jax.data.sequences import MASKED
from nssr_jax.models.objectives import Popularity
from nssr_jax.ops import device
from nssr_jax.train import cloze
from nssr_jax.train.batches import Batches
from nssr_jax.train.step import Data, Step
from tests.helpers import TRANSFORMERS, make_log, random_weights, ring_log


def linear(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def norm(layer, x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-8) * layer["scale"] + layer[
        "bias"
    ]


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def hstu(model, w, table, items, seconds):
    n = len(items)
    x = (unit(table[items]) + w["positions"][:n][::-1]) * np.sqrt(model.dim)
    for block in w["blocks"].values():
        y = norm(block["input_norm"], x)
        u, v, q, k = (silu(linear(block[name], y)) for name in ("gate", "value", "query", "key"))
        attended = np.zeros_like(x)
        for i, j in zip(*np.tril_indices(n), strict=True):
            bias = (
                block["distance_bias"][i - j] + block["gap_bias"][int(seconds[i] - seconds[j]).bit_length()]
            )
            for head in np.split(np.arange(model.dim), model.heads):
                attended[i, head] += silu(q[i, head] @ k[j, head] + bias) / model.max_len * v[j, head]
        x = x + linear(block["output"], norm(block["attention_norm"], attended) * u)
    return unit(x) / model.temperature


def attention(layer, x, heads, allowed):
    outputs = []
    parts = (np.hsplit(linear(layer[name], x), heads) for name in ("query", "key", "value"))
    for q, k, v in zip(*parts, strict=True):
        weights = np.exp(q @ k.T / np.sqrt(q.shape[1])) * allowed
        outputs.append(weights / weights.sum(1, keepdims=True) @ v)
    return norm(layer["norm"], x + linear(layer["output"], np.hstack(outputs)))


def feed_forward(layer, x):
    return norm(layer["norm"], x + linear(layer["output"], gelu(linear(layer["hidden"], x))))


def embedded(layer, x):
    return norm(layer["norm"], x + layer["positions"][: len(x)][::-1])


def bsarec(model, w, table, items, seconds):
    def low_pass_at_end(prefix):
        spectrum = np.fft.rfft(np.pad(prefix, ((model.max_len - len(prefix), 0), (0, 0))), axis=0)
        spectrum[model.frequencies :] = 0
        return np.fft.irfft(spectrum, model.max_len, axis=0)[-1]

    x = embedded(w["embedding"], table[items])
    for n, rescaler in w["rescalers"].items():
        low = np.array([low_pass_at_end(x[: end + 1]) for end in range(len(x))])
        rescaled = norm(rescaler["norm"], x + low + rescaler["root_of_beta"] ** 2 * (x - low))
        attended = attention(w["attentions"][n], x, model.heads, np.tri(len(x)))
        x = feed_forward(w["feed_forwards"][n], model.alpha * rescaled + (1 - model.alpha) * attended)
    return x


def bert4rec(model, w, table, items, seconds):
    x = np.array([w["mask_token"] if item == MASKED else table[item, :-1] for item in items])
    x = embedded(w["embedding"], x)
    for n, layer in w["attentions"].items():
        x = feed_forward(w["feed_forwards"][n], attention(layer, x, model.heads, 1))
    return np.pad(gelu(linear(w["projection"], x)), ((0, 0), (0, 1)), constant_values=1)


def literally(model, weights, items, seconds=None):
    weights = jax.tree.map(lambda array: np.asarray(array, float), weights)
    equations = {"hstu": hstu, "bsarec": bsarec, "bert4rec": bert4rec}[model.name]
    return equations(model, weights["encoder"], weights["items"], items, seconds)


@pytest.mark.parametrize("kind", [nj.HSTU, nj.BSARec, nj.BERT4Rec])
def test_both_paths_give_the_queries_of_the_equations_and_the_same_gradients(kind, monkeypatch):
    model, rng = kind(dim=6, heads=2, max_len=110), np.random.default_rng(0)  # two bands of attention
    lengths, weights = np.array([90, 12, 1, 5]), random_weights(model)
    items = rng.integers(MASKED if model.mask_share else 0, 20, lengths.sum())
    seconds = np.cumsum(rng.choice([0, 1, 50, 10**5], len(items)))
    histories = nj.Histories(items, lengths, np.arange(4), seconds * 10**9)
    batch = lay_out(histories, np.array([0, 90, 104, 105]), (2, 104))
    parts = zip(*(np.split(each, histories.ends[:-1]) for each in (items, seconds)), strict=True)
    expected = np.vstack([literally(model, weights, *part) for part in parts])
    mix = rng.normal(size=(2, 104, expected.shape[1])).astype(np.float32)

    @device.jit
    def with_gradient(network, weights, batch):
        queries, pull_back = jax.vjp(lambda weights: network(weights, batch), weights)
        return queries, pull_back(mix)

    gradients = []
    for path in ("auto", "plain"):
        monkeypatch.setenv("NSSR_OPS", path)
        queries, gradient = with_gradient(model.network, weights, batch)
        np.testing.assert_allclose(np.asarray(queries)[batch.mask], expected, atol=2e-4 * expected.max())
        gradients.append(gradient)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3 * np.abs(b).max()), *gradients)


def test_bert4rec_is_trained_on_the_masked_events_alone():
    model = nj.BERT4Rec(dim=6, max_len=8, blocks=1, dropout=0.0, mask_share=0.5)
    log, seed = make_log({"u": "abcdefgh", "v": "dcbaf"}), np.ones(1, np.uint32)
    batches, weights = Batches(model, log), random_weights(model, 8)
    data = Data(batches.tokens, batches.epoch(np.random.default_rng(0)).targets, Popularity.of(np.ones(8)))
    sums = device.jit(Step.sums)(Step.of(model, 8), weights, weights["items"], data, np.array([[0, 1]]), seed)

    rows = jax.tree.map(lambda field: field[:2], batches.tokens)
    shown, expected = (
        np.asarray(jax.jit(cloze.masked, static_argnums=0)(0.5, rows, rows.items, seed[0])[0].items),
        0,
    )
    assert (shown == MASKED).sum(1).tolist() == [4, 4]
    for user in range(2):
        items = log.histories[user]
        scores = literally(model, weights, shown[user, : len(items)]) @ np.asarray(weights["items"]).T
        losses = np.log(np.exp(scores).sum(1)) - scores[range(len(items)), items]
        expected += losses[shown[user, : len(items)] == MASKED].sum()
    assert sums.loss == pytest.approx(expected / 0.5, rel=1e-4)


def test_bert4rec_on_the_plain_path_fills_in_the_next_item(monkeypatch):
    monkeypatch.setenv("NSSR_OPS", "plain")
    split, model = nj.leave_one_out(ring_log()), TRANSFORMERS[2]
    fitted = nj.fit(model, split.train, epochs=80, progress=False)
    assert nj.evaluate(fitted, split.test, [1])["hit@1"] > 0.9

    long, rows = [str(n) for n in range(15)], np.full((3, model.max_len), -1, np.int32)
    rows[0], rows[1, -1:] = fitted.catalogue.index_of(long[3:]), fitted.catalogue.index_of(["9"])
    queries = fitted.query_vectors([long, ["9"], []])
    np.testing.assert_allclose(
        queries[0], literally(model, fitted.weights, [*rows[0, 1:], MASKED])[-1], atol=1e-4
    )
    np.testing.assert_allclose(fitted.export_encoder().call(rows), queries, atol=1e-4)
    assert not queries[2].any()


def test_hstu_reads_past_times_unless_told_not_to():
    log = make_log({"u": "abc", "v": "abc"}, {"u": [0, 1, 2], "v": [0, 10**5, 10**6]})
    histories = nj.Histories.of_all_users(log.histories, log.times)
    for time_bias in (True, False):
        model = replace(TRANSFORMERS[0], time_bias=time_bias)
        assert (Batches(model, log).tokens.times is not None) == time_bias
        first, second = model.scorer(random_weights(model), 20)(histories, False).queries
        assert np.allclose(first, second, atol=1e-4) != time_bias


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nj.HSTU, {"temperature": 0}),
        (nj.BSARec, {"alpha": 1.5}),
        (nj.BSARec, {"frequencies": 0}),
        (nj.BERT4Rec, {"mask_share": 0}),
        (nj.BERT4Rec, {"max_len": 1}),
        (nj.BERT4Rec, {"predict": "basket"}),
    ],
)
def test_a_bad_setting_is_named(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)
