"""The models, by the names that commands and results use."""

from nssr_jax.models.attention import NSSR, SASRec
from nssr_jax.models.base import Model
from nssr_jax.models.baselines import BPRMF, FPMC, Caser, GRU4Rec
from nssr_jax.models.best import Best
from nssr_jax.models.counting import BuyAgain, Pop, RecentPop, Transitions

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (Pop, RecentPop, BuyAgain, Transitions, BPRMF, FPMC, GRU4Rec, Caser, SASRec, NSSR, Best)
}
