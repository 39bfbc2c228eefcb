"""What the widgets share: one copy of the views' code, and outputs that carry a still image."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from labgraph.widgets.locations import Json

MIME_TYPE = "application/vnd.labgraph+json"
MOST_OPEN = 64

# anywidget sends its module again for every instance, so this one only fetches the shared bundle.
_STUB = """
export default {
  async render(context) {
    const { model } = context;
    const bundle = await model.widget_manager.get_model(model.get("bundle").replace("IPY_MODEL_", ""));
    const code = () => new Blob([bundle.get("source")], { type: "text/javascript" });
    bundle.labgraphViews ??= import(URL.createObjectURL(code()));
    return (await bundle.labgraphViews)[model.get("view")](context);
  },
};
"""


@cache
def views_source() -> str:
    """The JavaScript that the package build made from extension/src/views."""
    return files(__package__).joinpath("static", "widgets.js").read_text(encoding="utf-8")


class Bundle(ipywidgets.Widget):
    """Carries the views' code to the front end, once."""

    source = traitlets.Unicode().tag(sync=True)


@cache
def _bundle() -> Bundle:
    return Bundle(source=views_source())


class View(anywidget.AnyWidget):
    """A widget whose view is the bundle's function of the name `view`."""

    _esm = traitlets.Unicode(_STUB).tag(sync=True)
    bundle = traitlets.Instance(Bundle).tag(sync=True, **ipywidgets.widget_serialization)
    view = traitlets.Unicode().tag(sync=True)

    def __init__(self, **state: Any) -> None:
        if _bundle().comm is None:
            _bundle.cache_clear()
        super().__init__(bundle=_bundle(), **state)
        _keep(self)

    def close(self) -> None:
        """Close the layout too, which ipywidgets would hold for ever."""
        if self.comm is not None:
            self.layout.close()
        super().close()

    def still(self) -> Json:
        """The MIME bundle that stands for the widget where it cannot run."""
        raise NotImplementedError

    def live(self) -> Json:
        """The MIME bundle of the widget itself."""
        widget = super()._repr_mimebundle_() if self.comm else None
        return {**(widget[0] if widget else {}), MIME_TYPE: {}}

    def _repr_mimebundle_(self, **options: Any) -> tuple[Json, Json]:
        return {**self.live(), **self.still()}, {}


_open: list[View] = []


def _keep(view: View) -> None:
    """ipywidgets holds each widget until it is closed, so the oldest ones go back to their still images."""
    _open[:] = [*(other for other in _open if other.comm), view]
    while len(_open) > MOST_OPEN:
        _open.pop(0).close()
