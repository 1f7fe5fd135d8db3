"""What several seeds of a model say together, and whether two models differ by more than chance."""

import math
import statistics
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtr, stdtrit


class Difference(NamedTuple):
    """The half-width of its 95% interval, and the two-sided p-value of there being none."""

    margin: float
    p: float


def paired(ours: Float[np.ndarray, "seeds users"], theirs: Float[np.ndarray, "others users"]) -> Difference:
    """A t-test, paired by user, whose error also has each side's variation from seed to seed."""
    leads = ours.mean(0) - theirs.mean(0)
    if len(leads) < 2:
        return Difference(1.0, 1.0)
    samples = [sample for sample in (leads, ours.mean(1), theirs.mean(1)) if len(sample) > 1]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not (error := math.sqrt(variances.sum())):
        return Difference(0.0, float(not leads.mean()))
    shares = variances / variances.sum()
    freedom = 1 / (shares**2 / [len(sample) - 1 for sample in samples]).sum()  # Welch and Satterthwaite's
    return Difference(
        float(stdtrit(freedom, 0.975) * error), float(2 * stdtr(freedom, -abs(leads.mean()) / error))
    )


def averaged(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """One row for all seeds: each metric's mean, and its standard deviation as `sd_`."""
    row = rows[0] | {"seeds": len(rows)}
    for name, first in rows[0].items() if rows[1:] else ():
        if "@" in name and first is not None:
            row[name] = np.mean([each[name] for each in rows], 0).tolist()
            if not name.endswith("_ci"):
                row[f"sd_{name}"] = statistics.stdev(each[name] for each in rows)
    return row
