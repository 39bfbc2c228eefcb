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
        open_views.add(self)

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


class OpenViews:
    """ipywidgets holds each widget until it is closed. A closed one goes back to its still image."""

    def __init__(self) -> None:
        self._cells: dict[View, str | None] = {}
        self._running: str | None = None

    def add(self, view: View) -> None:
        """Note a new widget, and close the oldest if there are too many."""
        self._cells[view] = self._running
        self._close(list(self._cells)[:-MOST_OPEN])

    def begin_cell(self, cell: str) -> None:
        """Close the widgets of this cell's last run, whose outputs the front end has just cleared."""
        self._running = cell
        self._close([view for view, made_in in self._cells.items() if made_in == cell])

    def _close(self, views: list[View]) -> None:
        for view in views:
            del self._cells[view]
            view.close()


open_views = OpenViews()
