"""The paper's figures, by dataset, with the misprints that benchmarks/nssr-paper.md lists put right."""

MODELS = ("pop", "bpr-mf", "fpmc", "gru4rec", "caser", "sasrec", "nssr")
METRICS = ("hit@50", "hit@100", "ndcg@50", "ndcg@100")

STATISTICS = {
    "ml-1m": {"users": 6040, "items": 3416, "mean_length": 163.5, "density": 0.0484},
    "beauty": {"users": 52_204, "items": 57_289, "mean_length": 5.63, "density": 0.00013},
    "foursquare-tky": {"users": 2292, "items": 7057, "mean_length": 54.09, "density": 0.00795},
}
ACCURACY = {
    "ml-1m": {
        "pop": (0.1021, 0.1747, 0.0255, 0.0372),
        "bpr-mf": (0.2262, 0.3314, 0.0595, 0.0765),
        "fpmc": (0.3430, 0.4719, 0.1012, 0.1221),
        "gru4rec": (0.3639, 0.5073, 0.1081, 0.1313),
        "caser": (0.4065, 0.5455, 0.1217, 0.1442),
        "sasrec": (0.4455, 0.5932, 0.1275, 0.1515),
        "nssr": (0.5474, 0.6707, 0.1858, 0.2059),
    },
    "beauty": {
        "pop": (0.0295, 0.0483, 0.0080, 0.0110),
        "bpr-mf": (0.0487, 0.0672, 0.0127, 0.0157),
        "fpmc": (0.0657, 0.0874, 0.0210, 0.0245),
        "gru4rec": (0.0492, 0.0710, 0.0135, 0.0182),
        "caser": (0.0508, 0.0780, 0.0147, 0.0191),
        "sasrec": (0.0699, 0.1039, 0.0202, 0.0257),
        "nssr": (0.0870, 0.1251, 0.0270, 0.0332),
    },
    "foursquare-tky": {
        "pop": (0.1188, 0.1844, 0.0323, 0.0429),
        "bpr-mf": (0.0968, 0.1429, 0.0258, 0.0333),
        "fpmc": (0.1545, 0.2199, 0.0426, 0.0532),
        "gru4rec": (0.1134, 0.1828, 0.0297, 0.0409),
        "caser": (0.1291, 0.1968, 0.0408, 0.0517),
        "sasrec": (0.1571, 0.2308, 0.0434, 0.0553),
        "nssr": (0.2007, 0.2736, 0.0731, 0.0849),
    },
}
SECONDS = {"ml-1m": {"gru4rec": 30.4, "caser": 32.3, "sasrec": 1.7, "nssr": 2.2}}

NEGATIVE_WEIGHTS = (0.1, 0.01, 0.001, 0.0005, 0.0001)
HIT_100_BY_NEGATIVE_WEIGHT = {
    "ml-1m": (0.5808, 0.6353, 0.6707, 0.6651, 0.6263),
    "beauty": (0.0853, 0.1066, 0.1251, 0.1172, 0.1013),
    "foursquare-tky": (0.1684, 0.1842, 0.2491, 0.2526, 0.2367),
}
LENGTHS = (10, 50, 100, 150, 200)
ACCURACY_BY_LENGTH = {
    "ml-1m": (
        (0.4419, 0.5604, 0.1518, 0.1710),
        (0.5334, 0.6546, 0.1805, 0.2002),
        (0.5422, 0.6656, 0.1853, 0.2053),
        (0.5442, 0.6671, 0.1827, 0.2027),
        (0.5474, 0.6707, 0.1858, 0.2059),
    )
}


def beside(figures: tuple[float, ...]) -> dict[str, float]:
    """The four metrics, if given, as columns of a row."""
    return {f"paper_{metric}": figure for metric, figure in zip(METRICS, figures, strict=False)}
