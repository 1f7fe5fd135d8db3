"""Results go to standard output, and all else to standard error."""

import json
import sys
from typing import Any

from nssr_jax.tables import printable


def say(*lines: object) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show(as_json: bool, value: Any, *lines: str) -> None:
    text = json.dumps(value) if as_json else "\n".join(lines)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


def seen_rule(exclude_seen: bool) -> str:
    return (
        "seen items are excluded (--keep-seen keeps them)"
        if exclude_seen
        else "seen items are kept (--exclude-seen excludes them)"
    )
