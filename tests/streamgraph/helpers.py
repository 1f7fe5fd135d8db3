import random

import streamgraph as sg

STRATEGIES = [name for name in sg.ALGORITHMS if name.startswith(("in_degree", "edge_weight", "path_count"))]


def taught(model, *histories):
    for user, history in enumerate(histories):
        for item in history:
            model.learn(user, item)
    return model


def random_events(count, users, items):
    """With baskets, short and long pauses, repeats and popular items."""
    rng, time = random.Random(0), 0
    for _ in range(count):
        time += rng.choice([0, 0, 0, 1, 2, 5, 200])
        yield rng.randrange(users), int(items * rng.random() ** 2), time
