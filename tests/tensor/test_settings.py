"""`lg.config`."""

import numpy as np
import pytest

from labgraph.graph.settings import Config


def test_each_value_shows_where_it_came_from(monkeypatch):
    monkeypatch.setenv("LABGRAPH_THREADS", "3")
    monkeypatch.delenv("LABGRAPH_DEVICE", raising=False)
    config = Config()
    config.floatX = np.float32
    config.set("cache_dir", "somewhere", "a file")
    assert (config.floatX, config.threads, config.device) == ("float32", 3, "auto")
    sources = ["assigned at test_settings.py:", "(default)", "(LABGRAPH_THREADS)", "(a file)"]
    assert all(source in line for source, line in zip(sources, str(config).splitlines(), strict=True))


def test_override_is_undone_by_an_error_and_is_all_or_none():
    config = Config()
    before = str(config)
    with pytest.raises(KeyError), config.override(floatX="float32", device="cuda:1"):
        assert (config.floatX, config.source("device")) == ("float32", "override")
        raise KeyError
    with pytest.raises(ValueError, match="threads"), config.override(floatX="float32", threads=0):
        pass
    assert str(config) == before


@pytest.mark.parametrize(
    ("name", "value"), [("floatX", "float16"), ("device", "gpu"), ("threads", 1.5), ("cache_dir", "")]
)
def test_unknown_values_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        setattr(Config(), name, value)


def test_unknown_names_and_bad_variables_are_refused(monkeypatch):
    with pytest.raises(AttributeError, match="the settings are floatX"):
        Config().floatx = "float32"
    monkeypatch.setenv("LABGRAPH_FLOATX", "double")
    with pytest.raises(ValueError, match="LABGRAPH_FLOATX"):
        str(Config())
