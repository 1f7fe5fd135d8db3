"""Tables of items: what models learn from them, new items, and filters."""

import json
import math
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest

import nssr_jax as nj
from nssr_jax.cli import main
from nssr_jax.data.vocabulary import Vocabulary
from nssr_jax.server.upkeep import ModelSource
from nssr_jax.train.batches import Batches
from nssr_jax.train.step import Data
from nssr_jax.train.trainer import Trainer
from tests.helpers import SMALL, same_weights

THEMES, EACH = ("tea", "garden", "kite", "piano", "soap", "chess"), 12
IDS = np.array([f"{theme[0]}{theme[-1]}{n}" for theme in THEMES for n in range(EACH)], object)


def table(ids, **columns):
    return nj.read_items(pd.DataFrame({"item": list(ids)} | columns))


ITEMS = table(
    IDS,
    title=[f"{('Red', 'Blue', 'Old')[n % 3]} {theme} no. {n}" for theme in THEMES for n in range(EACH)],
    brand=["Acme", "Zenith"] * (len(IDS) // 2),
    price=np.arange(len(IDS)) % EACH + 0.5,
)
NEW = table(["new tea", "new kite"], title=["Green TEA pot", "Box kite"], brand=["Acme", "Other"])


def themed(users=240, events=6):
    rng, owners = np.random.default_rng(0), np.arange(users).repeat(events)
    items = owners % len(THEMES) * EACH + np.concatenate(
        [rng.permutation(EACH)[:events] for _ in range(users)]
    )
    return nj.Log.from_indices(np.arange(users).astype(str).astype(object), IDS, owners, items, None)


LOG = themed().with_items(ITEMS)


@cache
def auto():
    return nj.fit_final(nj.Auto.suited_to(LOG, **SMALL, blocks=1), LOG, epochs=4, progress=False).recommender


def test_terms_are_weighed_as_by_hand():
    items = table("abcd", title=["Tea pot", "tea, cup!", "pot", ""], tags=["x|y", "y", "", "z"])
    vocabulary = Vocabulary.of(items)
    assert sorted(vocabulary.terms) == ["pot", "tags=y", "tea", "y"]  # those that two items share
    rows = vocabulary.tf_idf(items).toarray()
    np.testing.assert_allclose(rows @ rows[0], [1, 3 / math.sqrt(12), 1 / 2, 0], atol=1e-6)
    features = vocabulary.features(items, vocabulary.tf_idf(items))
    np.testing.assert_allclose(features @ features.T, rows @ rows.T, atol=1e-5)
    assert Vocabulary.of(table("ab", title=["one", "two"])) is None


def test_numbers_vectors_and_unspaced_scripts_make_items_alike():
    vectors = [[1.0, 0, 0], [0.9, 0.1, 0], [0, 0, 1.0], [0, 0.1, 0.9]] * 4
    for columns in (
        {"price": np.tile([1, 2, 500, 600], 4) + np.arange(16) / 100},
        {"vector": vectors},
        {"title": [f"{word}{n}" for n in range(4) for word in ("緑茶", "紅茶", "電車", "汽車")]},
    ):
        items = table(map(str, range(16)), **columns)
        vocabulary = Vocabulary.of(items)
        features = vocabulary.features(items, vocabulary.tf_idf(items))
        alike = 4 if "price" in columns else 5
        assert features[0] @ features[alike] > features[0] @ features[6] + 0.1


def test_a_column_of_noise_is_left_out_and_one_of_opposites_is_kept():
    rng, ids = np.random.default_rng(0), np.arange(400).astype(str).astype(object)
    firsts = rng.integers(400, size=6000)
    nexts = firsts // 40 * 40 + 2 * rng.integers(20, size=6000) + (firsts + 1) % 2
    histories = nj.Histories(np.stack([firsts, nexts], 1).ravel(), np.full(6000, 2), np.arange(6000))
    noise = {"colour": rng.choice([*"abcde"], 400), "vector": rng.normal(size=(400, 8)).tolist()}
    signal = {"group": [f"g{n // 40}" for n in range(400)], "side": ["left", "right"] * 200}
    vocabulary = Vocabulary.of(table(ids, **noise, **signal), histories)
    assert vocabulary.ignored == ["colour", "vector"] and "a" not in vocabulary.terms
    assert Vocabulary.of(table(ids, **noise), histories) is None


@pytest.mark.parametrize("model", [nj.NSSR(**SMALL, blocks=1), nj.FPMC(**SMALL), None])
def test_a_new_item_is_listed_read_and_has_similar_items(model, tmp_path):
    (auto() if model is None else nj.fit(model, LOG, epochs=20, progress=False)).save(tmp_path)
    fitted = nj.load(tmp_path).with_items(NEW)
    assert fitted.recommend(["ta1", "ta2"], allow=NEW.ids).items == ["new tea", "new kite"]
    assert fitted.recommend(["ke1", "ke2"], allow=NEW.ids).items == ["new kite", "new tea"]
    assert "new tea" in fitted.recommend(["ta1", "ta2"], EACH + 2).items
    for listed in (fitted.recommend(["new kite"], 5), fitted.similar_items("new kite", 5)):
        assert [item[:2] for item in listed.items] == ["ke"] * 5 and not listed.fallback
    fitted.save(tmp_path)
    assert nj.load(tmp_path).recommend(["new tea"]) == fitted.recommend(["new tea"])
    assert fitted.catalogue.names["new tea"] == "Green TEA pot"


def test_a_new_item_in_a_history_counts_where_the_blend_kept_links_alone():
    blend = auto().weights["blend"]
    links = {name: 0 * values + (name == "item-knn") for name, values in blend["coefficients"].items()}
    fitted = replace(auto(), weights=auto().weights | {"blend": blend | {"coefficients": links}})
    fitted = fitted.with_items(NEW.of(["new tea"])).with_items(NEW)
    for item, theme in (("new kite", "ke"), ("new tea", "ta")):
        assert [listed[:2] for listed in fitted.recommend([item], EACH).items] == [theme] * EACH


def test_the_gram_loss_and_its_gradient_cover_the_features():
    model, features = nj.NSSR(**SMALL | {"dropout": 0.0}, blocks=1), auto().weights["features"]
    trainer, weights = Trainer(model, LOG, 0), model.initial_weights(len(IDS), 0, 0, features.shape[1])
    step, tokens, targets = (
        trainer.step,
        trainer.batches.tokens,
        Batches(model, LOG).epoch(np.random.default_rng(0))[0],
    )

    def dense(weights):
        vectors = weights["items"] + features @ weights["from_features"]
        scores = step.network.queries(weights, {"inputs": vectors[tokens.items]}, tokens) @ vectors.T
        wanted = jax.nn.one_hot(targets, len(IDS))
        errors = np.where(wanted, 1, model.negative_weight) * (scores - wanted) ** 2 - wanted
        return (errors * tokens.mask[..., None]).sum()

    data = jax.device_put(Data(tokens, targets, trainer._popularity, None, features))
    rows = np.arange(len(targets))[None]
    sums = jax.jit(step.sums)(weights, step.prepare(weights, features), data, rows, np.zeros(1, np.uint32))
    value, gradient = jax.value_and_grad(dense)(weights)
    assert float(sums.loss) == pytest.approx(float(value), rel=1e-3, abs=1e-3)
    found = step.gradient(weights, [sums], features)["from_features"]
    np.testing.assert_allclose(found, gradient["from_features"], atol=1e-3 * np.abs(found).max())


def test_lists_are_limited_by_any_column(tmp_path):
    fitted, cheap = auto(), {item for item in IDS if item[2:] in ("0", "2")}
    conditions = ["brand = Acme", "price < 3"]
    assert set(fitted.recommend(["ta1"], 99, where=conditions).items) == cheap
    assert set(fitted.similar_items("ta1", where=conditions).items) == {"ta0", "ta2"}
    stock = fitted.with_items(table(["ta0", "ta2", "gone"], stock=[0, 4, 1]))
    assert stock.recommend(["ta1"], where=["stock > 0", "brand = Acme"]).items == ["ta2"]
    assert len(stock.item_ids) == len(IDS)  # nothing is known of "gone"
    with pytest.raises(ValueError, match="no table of items"):
        nj.fit(nj.Pop(), themed()).recommend(["ta1"], where="brand = Acme")


def test_a_later_table_replaces_values_whatever_their_kinds():
    before = table("ab", size=[1, 2], vector=["", ""], brand=["x", "y"])
    after = before.updated(table("bc", size=["XL", "3"], vector=[[1.0, 2.0], [3.0, 4.0]]))
    assert after.columns["size"].tolist() == ["1", "XL", "3"] and after.columns["brand"].tolist() == [
        "x",
        "y",
        "",
    ]
    np.testing.assert_array_equal(after.columns["vector"], [[np.nan] * 2, [1, 2], [3, 4]])


def test_vectors_alone_place_a_new_item(tmp_path):
    log = themed().with_items(table(IDS, vector=np.eye(len(THEMES)).repeat(EACH, 0).tolist()))
    nj.fit(nj.Auto(**SMALL, blocks=1), log, epochs=4, progress=False).save(tmp_path)
    fitted = nj.load(tmp_path).with_items(table(["new"], vector=[[0, 0, 1.0, 0, 0, 0.1]]))
    assert {item[:2] for item in fitted.similar_items("new", 5).items} == {"ke"}
    with pytest.raises(ValueError, match="vectors of 6 numbers"):
        fitted.with_items(table(["other"], vector=[[0, 1.0]]))


def test_names_serve_without_a_table_and_unlisted_items_are_fine():
    named = replace(themed(), item_names=dict(zip(IDS[3:], ITEMS.columns["title"][3:], strict=True)))
    fitted = nj.fit(nj.Auto.suited_to(named, **SMALL, blocks=1), named, epochs=4, progress=False)
    assert not fitted.weights["features"][:3].any() and fitted.weights["features"][3:].any(1).all()
    assert fitted.with_items(NEW).recommend(["ke1"], allow=NEW.ids).items[0] == "new kite"
    assert "features" not in nj.fit(nj.NSSR(**SMALL, blocks=1), named, epochs=1, progress=False).weights


def test_a_warm_start_keeps_the_table_and_can_add_one(tmp_path):
    earlier, users = auto(), np.array(["x"], object)
    day = nj.Log.from_indices(
        users, np.array(["new tea", "ta1"], object), np.zeros(2, int), np.arange(2), None
    )
    later = nj.fit(earlier.model, day.with_items(NEW), epochs=1, warm_start=earlier, progress=False)
    old, new = (each.weights["features"][each.catalogue.index_of(IDS)] for each in (earlier, later))
    np.testing.assert_allclose(old, new, atol=1e-6)
    assert "new tea" in later.recommend(["ta2"], 99, where="brand = Acme").items

    plain = nj.fit(model := nj.NSSR(**SMALL, blocks=1), themed(), epochs=1, progress=False)
    assert "features" in nj.fit(model, LOG, epochs=1, warm_start=plain, progress=False).weights


def test_training_resumes_but_not_with_another_table(tmp_path):
    model, run = nj.NSSR(**SMALL, blocks=1), {"checkpoint": tmp_path, "progress": False}
    nj.fit(model, LOG, epochs=1, **run)
    assert same_weights(nj.fit(model, LOG, epochs=2, resume=True, **run), nj.fit(model, LOG, epochs=2))
    with pytest.raises(ValueError, match="other data"):
        nj.fit(model, LOG.with_items(table(IDS, brand=["x", "y"] * 36)), epochs=3, resume=True, **run)


def test_the_command_adds_new_items_and_filters(tmp_path, capsys):
    auto().save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("item,title,brand\nn1,Green tea pot,Nova\nn2,Box kite,Nova\n")
    options = "--items", tmp_path / "new.csv", "--item-where", "brand = Nova", "--json"
    assert main([*map(str, ("recommend", tmp_path / "model", "--history", "ke1", *options))]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert listed["items"] == ["n2", "n1"] and listed["names"] == ["Box kite", "Green tea pot"]


def test_a_served_model_lists_the_new_items_of_its_table(tmp_path):
    auto().save(tmp_path / "model")
    (items := tmp_path / "items.csv").write_text("item,title,brand\nnew tea,Green TEA pot,Acme\n")
    live = nj.LiveRecommender((source := ModelSource(tmp_path / "model", items)).load())
    live.learn("x", "not in the table")
    acme = {"new tea", *IDS[::2]}
    assert {*live.recommend("x", 99, history=["ta1"], where="brand = Acme")} == acme
    assert "new tea" in live.recommend(history=["ta1", "ta2"], k=EACH + 2) and not source.has_changed()
    items.write_text("item,title,brand\nnew kite,Box kite,Other\n")
    assert source.has_changed()
    live.use(source.load())
    assert live.recommend(history=["ke1"], where="brand = Other") == ["new kite"]
