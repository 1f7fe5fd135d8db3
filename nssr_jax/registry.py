"""Encoders, losses and models by name. A saved model holds such names, and never causes an import."""

from typing import Any


class Registry(dict[str, Any]):
    """`advice` says how to add a name, which stands in it as {!r}."""

    def __init__(self, kind: str, advice: str) -> None:
        self._kind, self._advice = kind, advice
        self._built_in: set[str] = set()

    def add[Piece](self, name: str, piece: Piece) -> Piece:
        self.require_free(name)
        self[name] = piece
        return piece

    def protect(self) -> None:
        """Keep the names so far. Later ones can be taken again, as when a notebook's cell is rerun."""
        self._built_in = set(self)

    def require_free(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"the {self._kind} needs a name: {self._advice.format('its-name')}")
        if name in self._built_in:
            raise ValueError(f"{name!r} is a built-in {self._kind}: choose another name")

    def find(self, name: str) -> Any:
        if name not in list(self):
            raise ValueError(
                f"there is no {self._kind} {name!r}: choose from {', '.join(self)}, or first "
                + self._advice.format(name)
            )
        return self[name]

    def name_of(self, piece: Any, own_name: str) -> str:
        """The name that a piece was added under. If there is none, it is added under its own."""
        if known := [name for name, other in self.items() if other == piece]:
            return known[0]
        name = own_name + f"-{len(self)}" * (own_name in self)
        self.add(name, piece)
        return name
