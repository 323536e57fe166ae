"""The HTML page, in a real browser."""

import pathlib
import re

import picture_models
import pytest
import torch
from browser import start_firefox
from picture_models import ODD_NAMES, UNPRINTABLE_NAMES
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from torch.utils.flop_counter import FlopCounterMode

import wick

# Boxes that overlap or stick out, and edges that run through a folded box.
FIND_FLAWS = """
const frameOf = (box) => box.querySelector(":scope > .frame").getBoundingClientRect();
const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const flaws = [];
for (const group of document.querySelectorAll("#scene, .open")) {
  const boxes = [...group.querySelectorAll(":scope > .box")];
  const frames = boxes.map(frameOf);
  const outer = group.id === "scene" ? null : frameOf(group);
  frames.forEach((frame, i) => {
    if (frames.slice(0, i).some((other) => overlap(frame, other)))
      flaws.push(`${boxes[i].ariaLabel} overlaps`);
    if (outer && (frame.left < outer.left || frame.right > outer.right ||
                  frame.top < outer.top || frame.bottom > outer.bottom))
      flaws.push(`${boxes[i].ariaLabel} sticks out`);
  });
  for (const edge of group.querySelectorAll(":scope > .edge:not(.back)")) {
    if (/NaN|undefined/.test(edge.getAttribute("d"))) flaws.push("a broken edge");
    const [length, matrix] = [edge.getTotalLength(), edge.getScreenCTM()];
    for (let part = 1; part < 16; part++) {
      const { x, y } = edge.getPointAtLength((length * part) / 16);
      const at = new DOMPoint(x, y).matrixTransform(matrix);
      const i = frames.findIndex((f) =>
        at.x > f.left + 4 && at.x < f.right - 4 &&
        at.y > f.top + 4 && at.y < f.bottom - 4);
      if (i >= 0) flaws.push(`an edge cuts ${boxes[i].ariaLabel}`);
    }
  }
}
return flaws;
"""


class Page:
    def __init__(self, driver, program, **options):
        program.draw("page.html", **options)
        driver.get(pathlib.Path("page.html").resolve().as_uri())
        self.driver, self.run = driver, driver.execute_script

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def part(self, title, part):
        return self.find(f'.box[aria-label="{title}"] > {part}')

    def titles(self, selector=".box"):
        return self.run(
            "return [...document.querySelectorAll(arguments[0] + ' > .title')]"
            ".map((title) => title.textContent)",
            selector,
        )

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def details(self):
        return self.find("#details").text

    def rectangle(self, selector):
        return self.run(
            "return arguments[0].getBoundingClientRect().toJSON()", self.find(selector)
        )

    def selection_is_in_sight(self):
        inner, outer = self.rectangle(".selected > .title"), self.rectangle("#canvas")
        return (
            outer["left"] <= inner["left"] < inner["right"] <= outer["right"]
            and outer["top"] <= inner["top"] < inner["bottom"] <= outer["bottom"]
            and inner["height"] > 8
        )


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with start_firefox(tmp_path_factory.mktemp("home")) as driver:
        yield driver


@pytest.fixture(scope="module")
def net():
    return picture_models.capture_net()


def test_modules_fold_and_unfold(driver, net):
    page = Page(driver, net, depth=1)
    page.press("0")
    assert driver.title.startswith("Net")
    assert {"block", "then", "else", "gate", "cos"} <= set(page.titles())
    assert "norm" not in page.titles()
    before = page.rectangle('[aria-label="block"] > .frame')
    page.part("block", ".sign > circle").click()
    assert page.titles('[aria-label="block"] .box') == ["norm", "mix", "add"]
    after = page.rectangle('[aria-label="block"] > .frame')
    assert after["left"] == pytest.approx(before["left"], abs=2)
    assert page.run(FIND_FLAWS) == []
    page.part("block", ".sign > circle").click()
    assert "norm" not in page.titles()
    ActionChains(driver).double_click(page.part("block", ".title")).perform()
    assert "norm" in page.titles()
    page.find("#less").click()
    assert "norm" not in page.titles()
    page.find("#more").click()
    assert {"norm", "head.0"} <= set(page.titles())


def test_a_box_shows_its_shapes_cost_and_source(driver):
    model = picture_models.Block().eval()
    x = torch.randn(5, 8)
    torch.export.save(torch.export.export(model, (x,)), "fixed.pt2")
    with FlopCounterMode(display=False) as counter:
        model(x)
    page = Page(driver, wick.load("fixed.pt2"))
    parameters = sum(weight.numel() for weight in model.parameters())
    assert f"Parameters\n{parameters}\n" in page.details()
    assert f"\n{counter.get_total_flops():,} in products" in page.details()

    page = Page(driver, wick.capture(model, (x,)))
    page.part("mix", ".title").click()
    details = page.details()
    assert "Parameters\n72\n" in details
    assert re.search(r"Results\nf32\[\w+, 8\]", details)
    assert "mix.weight: f32[8, 8]" in details
    assert re.search(r"FLOPs\n\d+\*s\d.* in products", details)
    line = picture_models.Block.forward.__code__.co_firstlineno + 1
    assert f"picture_models.py:{line}" in details
    assert page.find("pre").text == "return h + self.mix(self.norm(h))"
    assert page.find("pre mark").text == "self.mix(self.norm(h))"
    assert page.run("return document.querySelectorAll('.edge.selected').length") == 2


def test_works_by_keyboard(driver, net):
    page = Page(driver, net, depth=1)
    page.press(Keys.DOWN)
    assert page.titles(".selected") == ["embed"]
    page.press("/", "block", Keys.ESCAPE, Keys.RIGHT, Keys.RIGHT)
    assert page.titles(".selected") == ["norm"]
    assert page.selection_is_in_sight()
    page.press(Keys.LEFT, Keys.LEFT)
    assert page.titles(".selected") == ["block"]
    assert "norm" not in page.titles()


def test_pans_zooms_and_turns_dark(driver, net):
    page = Page(driver, net)
    start = page.rectangle("#scene")
    ActionChains(driver).drag_and_drop_by_offset(page.find("#canvas"), 60, 40).perform()
    moved = page.rectangle("#scene")
    assert moved["x"] - start["x"] == pytest.approx(60, abs=1)
    assert moved["y"] - start["y"] == pytest.approx(40, abs=1)
    assert page.titles(".selected") == ["Net"]
    page.press("+")
    assert page.rectangle("#scene")["width"] > 1.2 * start["width"]
    page.find("#fit").click()
    whole, view = page.rectangle("#scene"), page.rectangle("#canvas")
    assert view["top"] <= whole["top"] < whole["bottom"] <= view["bottom"]

    def brightness():
        colour = page.find("body").value_of_css_property("background-color")
        return int(re.search(r"\d+", colour)[0])

    assert brightness() > 200
    page.find("#theme").click()
    assert brightness() < 50


def test_a_model_of_32_layers_opens_folded_and_can_be_searched(driver):
    page = Page(driver, picture_models.capture_llama(32))
    at_first = page.titles()
    assert len(at_first) < 90
    assert page.run("return document.querySelectorAll('*').length") < 1000
    assert page.run(FIND_FLAWS) == []

    page.press("/", "layers.27.mlp.up_proj")
    for number, side in [(1, "then"), (2, "else")]:
        assert page.find("#count").text == f"{number} of 2"
        assert page.titles(f'[aria-label="{side}"] .selected') == ["up_proj"]
        assert "self.model.layers.27.mlp.up_proj" in page.details()
        assert page.selection_is_in_sight()
        assert len(page.titles()) < 150
        page.press(Keys.ENTER)
    assert page.run(FIND_FLAWS) == []
    page.press(" nonsense")
    assert page.find("#count").text == "No match"
    assert page.titles() == at_first

    page.press(Keys.ESCAPE, "]]]]")
    assert page.titles().count("up_proj") == 64
    assert len(page.titles()) > 4000


def test_names_stay_text_and_nothing_is_fetched(driver):
    page = Page(driver, picture_models.capture_odd_names(), depth=1)
    names = [*ODD_NAMES, *UNPRINTABLE_NAMES.values()]
    assert page.titles(".module:not(.open)") == names
    for name in names:
        page.press(Keys.DOWN)
        assert page.find("h2").text == name
    page.press("/", "<img")
    assert page.titles(".selected") == ["<img src=x onerror=ran=1>"]
    assert page.find("pre").text.endswith('# </script><b>"QQ" \\N &lt; <!--')
    assert page.run("return document.querySelectorAll('img, b, script').length") == 2
    assert page.run("return window.ran") is None
    assert page.run("return performance.getEntriesByType('resource')") == []


def test_its_policy_allows_no_other_script(driver, net):
    net.draw("page.html")
    text = pathlib.Path("page.html").read_text()
    assert "default-src 'none'" in text
    changed = pathlib.Path("changed.html").resolve()
    changed.write_text(text.replace("</body>", "<script>window.ran = 1</script>"))
    driver.get(changed.as_uri())
    assert driver.find_element(By.ID, "heading").text == "Net"
    assert driver.execute_script("return window.ran") is None
