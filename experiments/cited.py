"""Our HSTU, BSARec and BERT4Rec, each beside a full-ranking result that others have published for it."""

import nssr_jax as nj
from experiments import datasets, records, runs
from experiments.command import Request
from experiments.results import Result, Row

# The log, Hit@10, NDCG@10 and the source.
CITED = {
    "hstu": ("ml-1m", 0.3097, 0.1720, "https://github.com/meta-recsys/generative-recommenders"),
    "bsarec": ("beauty-5core", *records.PUBLISHED["beauty-5core"][0][1:]),
    "bert4rec": ("ml-1m", 0.2821, 0.1516, "https://github.com/asash/bert4rec_repro"),
}


def cited(request: Request) -> Result:
    """HSTU, BSARec and BERT4Rec beside published results, each on its own log."""
    rows = list[Row]()
    for name in request.choose(list(CITED)):
        log, *scores, source = CITED[name]
        dataset = datasets.load(log)
        model = nj.MODELS[name].suited_to(nj.leave_one_out(dataset.log).train)
        row = runs.summary(runs.repeated(request, dataset, model, request.seeds), exclude_seen=True)
        for metric, score in zip(records.METRICS, scores, strict=True):
            row |= {f"cited_{metric}": score, f"{metric}_lead": row[metric] / score - 1}
        rows.append(row | {"log": log, "source": source})
    columns = {"model": "", "log": ""}
    for metric in records.METRICS:
        columns |= {metric: ".4f", f"cited_{metric}": ".4f", f"{metric}_lead": "+.1%"}
    note = f"The settings of `suited_to`, untuned. {runs.method(rows)}"
    caption = "Leave-one-out on the test set, with all items ranked and seen ones excluded."
    return Result(caption, columns | {"best_epoch": ".0f"}, rows, [note, *records.sources(rows)])
