"""`lg.save` and `lg.restore`: the shared variables of functions, to a file and back."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import Any

from labgraph.graph.tracebacks import hide_frames
from labgraph.graph.types import Array
from labgraph.nn import tensor_files
from labgraph.nn.tensor_files import CheckpointError, Contents, FilePath
from labgraph.runtime.arrays import to_host
from labgraph.runtime.functions import Function
from labgraph.runtime.namesakes import Namesakes
from labgraph.tensor import commit
from labgraph.tensor.shared import Shared

SHOWN_NAMES = 4


@hide_frames
def save(path: FilePath, *functions: Function | Shared) -> None:
    """Write the functions' shared variables, optimiser and random state included, as safetensors.

    The file is replaced at one stroke, so a kill at any moment leaves either the old one or the new.
    """
    variables = _variables_of(functions)
    keys = keys_for(variables)
    tensor_files.write(path, values_of(keys, variables), listing(keys, variables))


@hide_frames
def restore(path: FilePath, *functions: Function | Shared, partial: bool = False) -> None:
    """Load what `lg.save` wrote into the functions' shared variables, all or none.

    Variables are matched by name, and namesakes in the order in which they were made. The file must hold
    each of them and, unless `partial` is true, no other.
    """
    variables, contents = _variables_of(functions), tensor_files.read(path)
    load_into(contents, variables, matching_keys(contents, variables, partial))


def by_age(variables: Iterable[Shared]) -> list[Shared]:
    """Each variable once, oldest first: the same code gives the same order in any process."""
    return sorted(dict.fromkeys(variables), key=lambda variable: variable.serial)


def keys_for(variables: Sequence[Shared]) -> list[str]:
    """The key of each variable in a file: its name, numbered if others have it too."""
    namesakes = Namesakes("{}#{}")
    namesakes.label("__metadata__")  # safetensors keeps that key for itself
    return [namesakes.label(variable.name or "unnamed") for variable in variables]


def listing(keys: Sequence[str], variables: Sequence[Shared]) -> dict[str, Any]:
    """For a file's description: the key and the name of each variable, and the first shape of some."""
    pairs = list(zip(keys, variables, strict=True))
    return {
        "variables": [[key, variable.name or ""] for key, variable in pairs],
        "reshaped": {key: _first_shape(v) for key, v in pairs if _first_shape(v) != v.value.shape},
    }


def _first_shape(variable: Shared) -> tuple[int, ...]:
    return tuple(vars(variable).get("first_shape", variable.value.shape))


def values_of(keys: Sequence[str], variables: Sequence[Shared]) -> dict[str, Array]:
    """The variables' values at one instant, by key."""
    return dict(zip(keys, map(to_host, commit.read(variables)), strict=True))


def matching_keys(contents: Contents, variables: Sequence[Shared], partial: bool = False) -> list[str]:
    """The key in the file of each variable."""
    stored, names = contents.description["variables"], [variable.name or "" for variable in variables]
    # Python names are unknown where there is no source text, as under `python -c`. Order then decides.
    if len(stored) == len(names) and all(
        old == new or not (old and new) for (_, old), new in zip(stored, names, strict=True)
    ):
        return [key for key, _ in stored]
    held, wanted = Counter(name for _, name in stored), Counter(names)
    if missing := wanted - held:
        raise CheckpointError(
            f"'{contents.path}' has no value for {_listed(missing)}"
            + (f"; it has {_listed(held - wanted)} instead" if held - wanted else "")
        )
    if ambiguous := Counter({name: held[name] for name in wanted if held[name] > wanted[name]}):
        raise CheckpointError(
            f"'{contents.path}' has {_listed(ambiguous)}, which is more than there are to restore. "
            "If they do belong together, give each a name of its own"
        )
    if (extra := held - wanted) and not partial:
        raise CheckpointError(
            f"'{contents.path}' also has {_listed(extra)}, with nothing to restore into. "
            "Pass every function that was saved, or give lg.restore partial=True"
        )
    queues: defaultdict[str, deque[str]] = defaultdict(deque)
    for key, name in stored:
        queues[name].append(key)
    return [queues[name].popleft() for name in names]


def check_fit(contents: Contents, variables: Sequence[Shared], keys: Sequence[str]) -> None:
    """Refuse a value of another dtype or shape. An axis that is still empty takes any length."""
    reshaped = contents.description.get("reshaped", {})
    for variable, key in zip(variables, keys, strict=True):
        old, new = variable.value, contents.arrays[key]
        fits = all(here in (0, there) for here, there in zip(old.shape, new.shape, strict=False))
        fits |= tuple(reshaped.get(key, new.shape)) == _first_shape(variable)
        if new.dtype != old.dtype or new.ndim != old.ndim or not fits:
            raise CheckpointError(
                f"'{key}' is {new.dtype} {new.shape} in '{contents.path}', but {old.dtype} {old.shape} here"
            )


def load_into(contents: Contents, variables: Sequence[Shared], keys: Sequence[str]) -> None:
    """Give each variable the array under its key, all or none."""
    check_fit(contents, variables, keys)
    commit.assign(variables, [contents.arrays[key] for key in keys])


def _variables_of(functions: Sequence[Any]) -> list[Shared]:
    variables: list[Shared] = []
    for function in functions:
        if not isinstance(function, Function | Shared):
            hint = "; a model has its own save and restore" if hasattr(function, "fit") else ""
            raise TypeError(f"expected functions or shared variables, not a {type(function).__name__}{hint}")
        variables += [function] if isinstance(function, Shared) else function.shared
    if not functions:
        raise TypeError("name the functions after the path, as in lg.save(path, train)")
    return by_age(variables)


def _listed(names: Counter[str]) -> str:
    parts = [f"'{name or 'unnamed'}'" + f" ({n} of them)" * (n > 1) for name, n in names.items()]
    more = f" and {len(parts) - SHOWN_NAMES} more" if len(parts) > SHOWN_NAMES else ""
    return ", ".join(parts[:SHOWN_NAMES]) + more
