"""The inspector and the editor's underlines, in a real JupyterLab."""

import re

from playwright.sync_api import expect

from tests.support.cells import CONFLICT, MODEL, RECURRENCE, WEIGHTS
from tests.support.lab import card

HOSTILE = "<img src=x onerror=window.hacked=1>"


def underlines(cell):
    return cell.locator(".cm-lintRange-error")


def underlined_text(cell):
    underlines(cell).first.wait_for()
    return "".join(underlines(cell).all_text_contents())


def test_a_conflict_is_red_underlined_and_fixed_with_one_click(notebook):
    cell = notebook.run(CONFLICT, succeeds=False)
    expect(cell.locator(".jp-RenderedText")).to_contain_text("ScanConflictError: state 'h' starts as float32")
    guilty = cell.locator(".lg-card.lg-error")
    expect(guilty).to_have_text(re.compile("^dot"))
    expect(guilty.locator(".lg-shape")).to_have_css("stroke", "rgb(209, 36, 47)")
    expect(guilty.locator(".lg-badge")).to_be_visible()
    for name in ("U", "tanh", "h"):
        expect(card(cell, name)).to_have_class(re.compile("lg-lit"))
    expect(card(cell, "W")).not_to_have_class(re.compile("lg-lit"))
    assert "h @ U" in underlined_text(cell)

    underlines(cell).last.hover()
    tooltip = notebook.page.locator(".cm-tooltip-lint")
    expect(tooltip).to_contain_text("because U is float64")
    tooltip.locator(".cm-diagnosticAction").first.click()
    expect(underlines(cell)).to_have_count(0)
    assert 'U = lg.shared(np.eye(32) * 0.5, dtype="float32")' in notebook.source(0)

    notebook.start(0)
    assert notebook.wait()
    expect(card(cell, "hs")).to_be_visible()
    expect(cell.locator(".lg-error, .cm-lintRange-error")).to_have_count(0)


def test_an_earlier_cell_is_underlined_linked_and_fixed(notebook):
    # Blank lines above the magic shift the lines, and an emoji is two columns in the editor.
    weights = "\n\n" + WEIGHTS.replace("U = ", "note = '🙂'; U = ")
    cell = notebook.run(weights, "%%labgraph" + RECURRENCE, succeeds=False)
    assert underlined_text(notebook.cell(0)) == "lg.shared(np.eye(32) * 0.5)"
    cell.locator(".lg-conflict .lg-jump").last.click()
    notebook.page.wait_for_function("document.activeElement.matches('.cm-content')")
    assert notebook.cursor() == [0, "lg.shared(np.eye(32) * 0.5)"]
    cell.get_by_role("button", name="Apply fix").first.click()
    expect(notebook.page.locator(".cm-lintRange-error")).to_have_count(0)
    assert notebook.source(0) == weights.replace("* 0.5)", '* 0.5, dtype="float32")')


def test_typing_drops_the_underlines(notebook):
    cell = notebook.run(CONFLICT, succeeds=False)
    underlines(cell).first.click()
    notebook.page.keyboard.press("Control+End")
    notebook.page.keyboard.type("# more")
    expect(underlines(cell)).to_have_count(0)


def test_exploring_while_the_kernel_is_busy(notebook):
    notebook.write(MODEL, "lg.inspect(train, xs, ys)", "import time\nwhile True: time.sleep(0.1)")
    for index in (0, 1):
        notebook.start(index)
        assert notebook.wait()
    notebook.start(2)
    cell, keyboard = notebook.cell(1), notebook.page.keyboard
    side, paper = cell.locator(".lg-side"), cell.locator(".lg-paper")
    try:
        expect(cell.locator(".lg-loop")).to_have_count(1)
        cell.locator(".lg-kind-scan .lg-opener").click()
        expect(cell.locator(".lg-trail")).to_contain_text("scan of step()")
        expect(card(cell, "loss")).to_have_count(0)

        card(cell, "h").click()
        expect(side).to_contain_text("float32 (4, 32)")
        expect(side.locator(".lg-heat")).to_have_attribute("alt", re.compile("^128 elements over 20 steps"))
        keyboard.press("ArrowDown")
        expect(side.locator(".lg-source")).to_contain_text("return T.tanh(x_t @ W + h @ U)")
        keyboard.press("Escape")
        expect(card(cell, "loss")).to_be_visible()

        keyboard.press("/")
        keyboard.type("u")
        expect(side.locator(".lg-title")).to_have_text("U")
        expect(side.locator(".lg-histogram div")).to_have_count(32)
        expect(side).to_contain_text("Consumers")

        cell.get_by_role("button", name="Fit").click()
        fitted = paper.get_attribute("style")
        cell.get_by_role("button", name="Zoom in").click()
        expect(paper).not_to_have_attribute("style", fitted)
        cell.get_by_role("button", name="Fit").click()
        cell.locator(".lg-canvas").drag_to(side, source_position={"x": 20, "y": 200})
        expect(paper).not_to_have_attribute("style", fitted)

        cell.get_by_role("tab", name="Gradient").click()
        expect(paper).to_contain_text("reverse scan of")
        cell.get_by_role("tab", name="Compiled").click()
        expect(cell.locator(".lg-page")).to_contain_text("operations fused")
        assert notebook.is_busy()
    finally:
        notebook.command("notebook:interrupt-kernel")
        notebook.wait()


def test_names_stay_text(notebook, browser, tmp_path):
    saved = tmp_path / "graph.html"
    source = f"""%%labgraph
a = T.vector({HOSTILE!r})
sums, _ = lg.scan(lambda v, s: s + v, sequences=a, outputs_info=0.0, name="</script>{HOSTILE}")
lg.inspect(sums).save({str(saved)!r})"""
    cell = notebook.run(source)
    page = browser.new_page()
    page.goto(saved.as_uri())
    for scope in (cell.locator(".lg-frame"), page.locator(".lg-frame")):
        scope.locator(".lg-kind-input").click()
        expect(scope.locator(".lg-title")).to_have_text(HOSTILE)
        expect(scope.locator("img")).to_have_count(0)
        assert scope.page.evaluate("window.hacked") is None
    page.close()


def test_the_cell_is_highlighted_as_python(notebook):
    notebook.write("%%labgraph --quiet\ndef f(): pass\n")
    expect(notebook.cell(0).locator(".cm-line span", has_text="def")).to_have_css("font-weight", "700")


def test_themes(notebook):
    frame = notebook.run(MODEL).locator(".lg-frame")
    expect(frame).to_have_css("background-color", "rgb(255, 255, 255)")
    notebook.theme("Dark")
    expect(frame).to_have_css("background-color", "rgb(22, 25, 31)")
    notebook.theme("Light")


def test_reopening_with_the_kernel_and_without(notebook):
    """It ends the kernel, so it stands after the tests that share it."""
    cell = notebook.run(MODEL, "%%labgraph\nfor _ in range(5): train(xs, ys)")
    expect(cell.locator(".lg-status")).to_have_text("finished")
    notebook.reopen(kernel=True)
    expect(card(notebook.cell(0), "hs")).to_be_visible()
    notebook.reopen(kernel=False)
    for index in (0, 1):
        still = notebook.cell(index).locator(".lg-still")
        expect(still).to_be_visible()
        assert still.evaluate("async (image) => { await image.decode(); return image.naturalWidth }") > 200
    assert "model not found" not in notebook.page.inner_text("body")


def test_the_widgets_work_without_the_extension(open_notebook):
    notebook = open_notebook(extension=False)
    cell = notebook.run(MODEL + "for _ in range(5): train(xs, ys)")
    card(cell, "W").click()
    expect(cell.locator(".lg-histogram")).to_be_visible()
    expect(cell.locator(".lg-monitor canvas").first).to_be_visible()
    expect(cell.locator(".lg-output")).to_have_count(0)
