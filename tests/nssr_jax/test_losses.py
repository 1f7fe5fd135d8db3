import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nssr_jax.losses import non_sampling_loss, sampled_bce_loss


def equation_12(queries, table, targets, mask, negative_weight):
    truth = jax.nn.one_hot(targets, len(table), dtype=float)
    weights = jnp.where(truth == 1, 1, jnp.broadcast_to(negative_weight, truth.shape))
    return (mask[..., None] * weights * (truth - queries @ table.T) ** 2).sum()


@settings(max_examples=25)
@given(
    shape=st.lists(st.integers(1, 5), max_size=3).map(tuple),
    items=st.integers(1, 9),
    dim=st.integers(1, 6),
    by_item=st.booleans(),
    masked=st.sampled_from([0.0, 0.4, 1.0]),
    seed=st.integers(0, 1000),
)
def test_gram_loss_and_gradients_equal_the_dense_loss(shape, items, dim, by_item, masked, seed):
    rng = np.random.default_rng(seed)
    mask = np.asarray(rng.random(shape) >= masked)
    weight = rng.random(items) if by_item else float(rng.random())
    queries, table = rng.normal(size=(*shape, dim)), rng.normal(size=(items, dim))
    arguments = (queries, table, rng.integers(items, size=shape), mask, weight)
    with jax.enable_x64():
        loss, gradients = jax.jit(jax.value_and_grad(non_sampling_loss, (0, 1, 4)))(*arguments)
        dense, expected = jax.jit(jax.value_and_grad(equation_12, (0, 1, 4)))(*arguments)
    assert loss.dtype == np.float64
    np.testing.assert_allclose(float(loss) + mask.sum(), dense, rtol=1e-11, atol=1e-11)
    for ours, theirs in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


def test_padding_may_hold_anything():
    queries, targets = jnp.array([[1.0, 2.0], [jnp.nan, jnp.inf]]), jnp.array([0, -100])
    loss, gradient = jax.value_and_grad(non_sampling_loss, 1)(
        queries, jnp.eye(2), targets, jnp.array([True, False]), 0.5
    )
    assert loss == (1 - 1) ** 2 + 0.5 * 2**2 - 1
    assert gradient.tolist() == [[0, 0], [2, 4]]


@pytest.mark.parametrize("target", [-1, 2])
def test_a_target_outside_the_table_is_not_another_item(target):
    assert jnp.isnan(non_sampling_loss(jnp.ones((1, 2)), jnp.eye(2), jnp.array([target]), jnp.array([True])))


def test_sampled_bce_by_hand():
    queries, targets = jnp.array([[1.0, 0.0], [9.0, 9.0]]), jnp.array([[2.0, 5.0], [1.0, 1.0]])
    negatives = jnp.array([[[0.0, 1.0], [1.0, 1.0]], [[-1.0, 1.0], [1.0, 1.0]]])
    expected = np.log(1 + np.exp(-2)) + np.log(2) + np.log(1 + np.exp(-1))
    assert sampled_bce_loss(queries, targets, negatives, jnp.array([True, False])) == pytest.approx(expected)
