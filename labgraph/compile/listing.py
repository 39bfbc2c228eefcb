"""The loop program as text, for whoever works on a pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from labgraph.compile.program import Buffer, Loop, Map, Split, Statement, View


def listing(body: Sequence[Statement]) -> str:
    """A line for each statement. Buffers are `a` for a call's arrays, `s` for scratch, `p` for private."""
    names: dict[Buffer, str] = {}

    def show(views: Iterable[View]) -> str:
        for view in views:
            buffer = view.buffer
            names.setdefault(
                buffer, f"a{buffer.position}" if buffer.role == "array" else f"{buffer.role[0]}{len(names)}"
            )
        return " ".join(dict.fromkeys(names[view.buffer] for view in views))

    def lines(statements: Sequence[Statement], indent: str) -> Iterable[str]:
        for statement in statements:
            if isinstance(statement, Loop | Split):
                yield f"{indent}{statement.label} {statement.counter} < {statement.count}"
            else:
                size = f" ({len(statement.scalars())} scalars)" if isinstance(statement, Map) else ""
                domain = list(getattr(statement, "domain", ()))
                traffic = f"{show(statement.reads())} -> {show(statement.writes())}"
                yield f"{indent}{statement.label}{domain}{size}: {traffic}"
            for inner in statement.bodies():
                yield from lines(inner, indent + "  ")

    return "\n".join(lines(body, ""))
