"""The live monitor, in a real JupyterLab."""

import re

from playwright.sync_api import expect

from tests.support.cells import DIVERGING, MODEL

FOREVER = """%%labgraph
import time
first = W.get_value()
while True:
    train(xs, ys)
    time.sleep(0.01)
"""


def press(cell, name):
    cell.get_by_role("button", name=name, exact=True).click()


def last_call(cell):
    """The call at the right end of the first curve, as hovering shows it."""
    area = cell.locator(".u-over").first
    area.hover(position={"x": area.bounding_box()["width"] - 2, "y": 60})
    value = cell.locator(".u-legend .u-value").first
    expect(value).to_have_text(re.compile(r"^[\d,]+$"))
    return int(value.inner_text().replace(",", ""))


def test_the_curve_grows_and_the_buttons_steer_a_busy_kernel(notebook):
    notebook.write(MODEL, FOREVER, "assert (W.get_value() == first).all()")
    notebook.start(0)
    assert notebook.wait()
    cell = notebook.start(1)
    status, summary = cell.locator(".lg-status"), cell.locator(".lg-summary")
    expect(summary).to_have_text(re.compile(r"^\d\d+ calls"))
    earlier = last_call(cell)
    notebook.page.wait_for_function(
        "(calls) => parseInt(document.querySelector('.lg-summary').textContent.replace(',', '')) > calls",
        arg=earlier + 30,
    )
    assert last_call(cell) > earlier

    press(cell, "Pause")
    expect(status).to_have_text("paused")
    press(cell, "Resume")
    expect(status).to_have_text("running")
    press(cell, "Pause")
    cell.get_by_label("Snapshot to rewind to").select_option("0")
    press(cell, "Rewind")
    expect(summary).to_contain_text("rewound to call 0")
    assert notebook.is_busy()
    press(cell, "Stop")
    assert not notebook.wait()
    expect(status).to_have_text("stopped")
    expect(cell).to_contain_text("TrainingStopped")
    notebook.start(2)
    assert notebook.wait()

    latest = cell.get_by_label("Snapshot to rewind to").select_option(index=0)[0]
    press(cell, "Rewind")
    expect(summary).to_contain_text(f"rewound to call {latest}")

    cell.get_by_label("Log scale").check()
    cell.get_by_label("Smoothing").fill("0.9")
    assert last_call(cell) > earlier
    cell.get_by_role("tab", name="Weights").click()
    expect(cell.locator(".lg-plot:visible figcaption")).to_have_text(["norm", "update ratio"])
    assert "image/png" in notebook.save().cells[1].outputs[0].data


def test_a_report_arrives_during_training(notebook):
    loop = "%%labgraph\nimport time\nwhile not train.skipped: train(xs)\nwhile True: time.sleep(0.1)"
    notebook.write(DIVERGING, loop)
    notebook.start(0)
    assert notebook.wait()
    cell = notebook.start(1)
    try:
        cell.locator(".lg-mark:visible").first.click()
        report = cell.locator(".lg-report")
        expect(report).to_contain_text(re.compile(r"inf was born in multiply, at step \d+ of scan 'memory'"))
        expect(report.locator("figcaption")).to_contain_text("each state of scan 'memory'")
        expect(report.locator(".lg-selected")).to_have_text(re.compile("^multiply"))
        report.locator(".lg-jump").first.click()
        notebook.page.wait_for_function("document.activeElement.matches('.cm-content')")
        assert notebook.cursor() == [0, "gain * h"]
        cell.get_by_role("tab", name="Guard").click()
        expect(cell.locator(".u-legend:visible").first).to_contain_text(re.compile("gain.*big"))
        assert notebook.is_busy()
    finally:
        notebook.command("notebook:interrupt-kernel")
        notebook.wait()


def test_named_runs_share_a_chart(notebook):
    sweep = """from labgraph.widgets import show_monitor
runs = {name: lg.Monitor(show=False) for name in ("slow", "<b>fast</b>")}
view = show_monitor(runs)
for calls, monitor in enumerate(runs.values(), 3):
    with monitor:
        for _ in range(calls): train(xs, ys)"""
    cell = notebook.run(MODEL, sweep)
    expect(cell.locator(".lg-summary")).to_have_text("2 runs · 7 calls")
    expect(cell.locator(".u-legend:visible .u-label")).to_have_text(["call", "slow", "<b>fast</b>"])
