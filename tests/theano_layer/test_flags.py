"""`THEANO_FLAGS`, `.theanorc` and `theano.config`."""

import warnings

import pytest

import labgraph as lg
from labgraph.theano import flags, settings

SAMPLE = """\
# above any header
floatX = float32
[global]
device = gpu0  # the first card
mode=NanGuardMode

[NanGuardMode]
  big_is_error : False
    action = 'warn'
[nvcc]
fastmath = True
flags = -O3
    -DFAST=100%
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Reads a file and flags into a configuration of its own, and puts labgraph's settings back after."""

    def load_config(text="", environment="", encoding="utf-8", newline="\n"):
        (tmp_path / "rc").write_text(text, encoding, newline=newline)
        monkeypatch.setenv("THEANORC", str(tmp_path / "rc"))
        monkeypatch.setenv("THEANO_FLAGS", environment)
        monkeypatch.setattr(settings, "config", settings.Config())
        settings.config.load()
        return settings.config

    with lg.config.override("default", floatX="float64", device="auto"):
        yield load_config


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_as_people_write_it(load, tmp_path, encoding, newline):
    with pytest.warns(settings.IgnoredFlagWarning, match=r"nvcc.fastmath \(.*line 11\); nvcc.flags"):
        config = load(SAMPLE, encoding=encoding, newline=newline)
    assert (config.floatX, config.device, config.mode) == ("float32", "gpu0", "NanGuardMode")
    assert (lg.config.floatX, lg.config.device) == ("float32", "cuda:0")
    assert (config.NanGuardMode.big_is_error, config.NanGuardMode.action) == (False, "warn")
    shown = str(config).splitlines()
    assert shown[0] == f"Read {tmp_path / 'rc'}"
    assert shown[1].split() == ["floatX", "=", "float32", f"({tmp_path / 'rc'},", "line", "2)"]


def test_flags_win_over_the_file_and_labgraphs_own_settings_over_it_too(load):
    lg.config.device = "cpu"
    config = load("floatX = float32\ndevice = gpu", " floatX = float64, mode='FAST_RUN',")
    assert (config.floatX, config.device, config.mode) == ("float64", "cpu", "FAST_RUN")
    assert lg.config.source("floatX") == "THEANO_FLAGS"


def test_a_quoted_flag_may_hold_commas(monkeypatch):
    monkeypatch.setenv("THEANO_FLAGS", "gcc.cxxflags='-Wl,-rpath=x',device=cuda1")
    assert [flag[:2] for flag in flags.flags_in_environment()] == [
        ("gcc.cxxflags", "-Wl,-rpath=x"),
        ("device", "cuda1"),
    ]


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ("[global]\n\nfloatX = float16", "", r"rc, line 3: floatX must be one of float32, float64"),
        ("[NanGuardMode]\nnan_is_error = maybe", "", r"rc, line 2: .*True or False, not 'maybe'"),
        ("floatX = float32\ndevice gpu", "", r"rc, line 2: expected name = value"),
        ("device = opencl0:0", "", r"rc, line 1: device must be"),
        ("", "floatX", "THEANO_FLAGS has 'floatX' with no value"),
        ("", "mode=QUICK", "THEANO_FLAGS: mode must be"),
    ],
)
def test_what_cannot_be_read_is_named_and_changes_nothing(load, text, environment, message):
    with pytest.raises(ValueError, match=message):
        load(text, environment)
    assert lg.config.floatX == "float64"


def test_a_meaningless_flag_is_reported_once(load):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        config = load("[nvcc]\nfastmath = True", "nvcc.fastmath=False")
        config.nvcc.fastmath = True
    assert len(caught) == 1
    assert config.nvcc.fastmath is True


def test_change_flags_restores_the_settings(theano):
    @theano.change_flags(floatX="float32", mode="FAST_COMPILE")
    def made():
        return theano.tensor.vector().dtype, theano.function([], []).mode

    assert made() == made() == ("float32", "reference")
    with pytest.raises(ValueError, match="mode must be"), theano.change_flags({"mode": "other"}):
        pass
    assert (theano.config.floatX, theano.config.mode) == ("float64", "Mode")


def test_the_flags_are_read_by_the_import_and_reach_functions(run, tmp_path):
    (tmp_path / ".theanorc").write_text("mode = NanGuardMode\n[NanGuardMode]\nbig_is_error = False\n")
    script = """
        import os
        os.environ["THEANO_FLAGS"] = "floatX=float32"
        import theano, theano.tensor as T
        x = T.vector()
        f = theano.function([x], T.log(x))
        print(f([1e20]).dtype)
        f([-1])
    """
    result = run(script, check=False)
    assert result.stdout == "float32\n"
    assert "NanGuardError" in result.stderr
