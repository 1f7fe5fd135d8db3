"""Every model as it comes, on one protocol: accuracy against the time of an epoch."""

import nssr_jax as nj
from experiments import datasets, runs
from experiments.command import Request
from experiments.results import Result, Row

LOGS = "ml-1m,beauty-5core"
MODELS = ["pop", "transitions", "item-knn", "ease", "bpr-mf", "fpmc", "gru4rec", "caser", "sasrec", "nssr"]
MODELS += ["bert4rec", "hstu", "bsarec", "best", "auto"]


def leaderboard(request: Request) -> Result:
    """All models' accuracy and seconds an epoch."""
    names, loaded = request.choose_any(MODELS), datasets.load_all(request.dataset)
    rows, panels = list[Row](), {}
    for dataset in loaded:
        found = sorted((_row(request, dataset, name) for name in names), key=lambda row: -row["ndcg@10"])
        panels[f"NDCG@10 on {dataset.title}"] = {
            row["model"]: ([row["s/epoch"]], [row["ndcg@10"]]) for row in found if "s/epoch" in row
        }
        rows += found
    columns = {"log": "", "model": ""} | dict.fromkeys(["hit@10", "ndcg@10", "sd_ndcg@10"], ".4f")
    columns |= {"best_epoch": ".0f", "s/epoch": ".3g"}
    note = (
        "Leave-one-out, all items ranked, without the validation events. Every model has the settings of "
        f"`suited_to`, untuned. {runs.method(rows)} An epoch of `auto` is its transformer's."
    )
    figure = nj.draw_lines(request.file("leaderboard", "png"), "", "seconds an epoch", panels)
    return Result("\n".join(f"- {each.describe()}" for each in loaded), columns, rows, [note], figure)


def _row(request: Request, dataset: datasets.Dataset, name: str) -> Row:
    model = nj.MODELS[name].suited_to(nj.leave_one_out(dataset.log).train)
    finished, timed = [runs.run(request, dataset, model, 0, "test")], {}
    if finished[0]["reports"]:  # it is trained in epochs
        finished += [runs.run(request, dataset, model, seed, "test") for seed in range(1, request.seeds)]
        timed = runs.timed(request, dataset, model)
    return {"log": dataset.name} | timed | runs.summary(finished, dataset.log.excludes_seen)
