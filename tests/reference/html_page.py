"""html_page.py CHROMIUM FOLDER: opens each page in FOLDER, as page_sources.lua writes them, and uses it."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

TRACE = ["summary", "timeline", "tables", "flame"]
SECTIONS = {
    "untraced": ["summary", "tables"],
    "copies": TRACE,
    "one_kernel": TRACE,
    "gpu": TRACE,
    "launch_bound": TRACE,
    "counters": [*TRACE, "roofline"],
    "training": [*TRACE, "roofline", "memory", "metrics"],
    "hostile": [*TRACE, "roofline", "memory", "metrics"],
    "hostile_gpu": TRACE,
    "benchmarks": ["summary", "benchmarks", "tables", "roofline"],
    "million": [*TRACE, "roofline", "memory"],
}
HOSTILE_NAMES = [
    "</script><b>",
    "<!--<script>",
    "=1+1",
    r"two\nlines",
    "\\x1b[31mred\ufffd",
    "broken \ufffd\ufffd text",
]
TIMELINE = "#timeline .scroller canvas"

# Milliseconds from each turn of the wheel until the page has drawn it.
TIME_ZOOMS = """async (canvas) => {
  const times = [], box = canvas.getBoundingClientRect();
  for (let i = 0; i < 60; i++) {
    await new Promise(requestAnimationFrame);
    const start = performance.now(), deltaY = i < 30 ? -100 : 100;
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaY, clientX: box.x + 700, clientY: box.y + 40 }));
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - start);
  }
  return times;
}"""


def expect(label: str, got: object, wanted: object) -> None:
    if got != wanted:
        sys.exit(f"MISS {label}: {got}, but should be {wanted}")


def settle(page: Page) -> None:
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def column(page: Page, place: int) -> list[str]:
    return page.locator(f"#tables tbody td:nth-child({place})").all_text_contents()


def view(page: Page) -> tuple[float, float]:
    """The start and the length of what the timeline shows."""
    settle(page)
    shown = page.locator("#timeline output").evaluate("(output) => ({ ...output.dataset })")
    return float(shown["from"]), float(shown["to"]) - float(shown["from"])


def picture(page: Page, selector: str) -> str:
    settle(page)
    return page.locator(selector).evaluate("(canvas) => canvas.toDataURL()")


def point_at(page: Page, selector: str, share: float, down: float) -> tuple[float, float]:
    """Moves the mouse to a share of an element's width, some pixels below its top."""
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    place = box["x"] + share * box["width"], box["y"] + down
    page.mouse.move(*place)
    settle(page)
    return place


def check_zooming(page: Page) -> None:
    whole, before = view(page), picture(page, TIMELINE)
    x, y = point_at(page, TIMELINE, 0.6, 30)
    page.mouse.wheel(0, -300)
    page.wait_for_function("() => Number(document.querySelector('#timeline output').dataset.from) > 0")
    start, length = view(page)
    expect("the wheel zooms in", length < whole[1] / 2, True)
    expect("the picture changes", picture(page, TIMELINE) != before, True)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=3)
    page.mouse.up()
    expect("dragging pans", (view(page)[0] > start, round(view(page)[1] / length, 6)), (True, 1))
    page.keyboard.press("w")
    expect("W zooms in", round(view(page)[1] / length, 6), 0.7)
    page.get_by_role("button", name="Show all").click()
    expect("Show all goes back", view(page), whole)


def check_gpu(page: Page) -> None:
    check_zooming(page)
    page.get_by_role("button", name="Kernels").click()
    gemm = "gemm<float>"
    expect("the kernels", column(page, 1), [gemm, "scale"])
    # 42.0 us and 13.5 us; 7.00 us and 1.13 us; 6 and 12, which as text would sort the other way.
    for title, first in (("Self device", gemm), ("Avg device", gemm), ("Calls", "scale"), ("Kernel", gemm)):
        for is_first in (True, False):
            page.locator("th").get_by_role("button", name=title, exact=True).click()
            expect(f"the order by {title}", column(page, 1)[0] == first, is_first)
    page.get_by_placeholder("Filter rows").fill("NS::GEMM")
    expect("the filtered rows", column(page, 1), [gemm])
    page.locator("#tables .link").click()
    expect("the events found", "6 events, 42.0 us" in page.locator("#timeline .toolbar").inner_text(), True)
    page.keyboard.press("Enter")
    expect("the view of the first", view(page), (0, 5 * 7001))
    details = page.locator("#timeline dl").inner_text()
    for fact in ("7.00 us", "turn / inner", "[8,2,1]", "cudaLaunchKernel, 6.00 us earlier"):
        expect(f"'{fact}' in the details", fact in details, True)
    page.get_by_placeholder("Filter rows").fill("")


def check_launch_bound(page: Page) -> None:
    expect("the finding, once", page.locator("#summary").inner_text().count("launch-bound"), 1)
    page.get_by_role("button", name="Idle gaps").click()
    page.locator("#tables .link").first.click()
    start, length = view(page)
    expect(
        "the end of the gap in view",
        (start < 299 * 50000 + 7000, start + length, length < 4e6),
        (True, 300 * 50000 + 1959000, True),
    )


def check_training(page: Page) -> None:
    check_zooming(page)
    page.get_by_role("button", name="Shapes").click()
    page.locator("th").get_by_role("button", name="Allocated").click()
    units = {"B": 1, "KiB": 1024}
    titles = page.locator("th").all_text_contents()
    sizes = [
        float(cell.split()[0]) * units[cell.split()[1]] for cell in column(page, titles.index("Allocated") + 1) if cell
    ]
    expect("sizes in several units", (min(sizes) < 1024 < max(sizes), sizes), (True, sorted(sizes, reverse=True)))
    page.mouse.click(*point_at(page, "#flame canvas", 0.01, 27))
    settle(page)
    expect("the flame graph's focus", page.locator("#flame output").inner_text().startswith("all:"), False)
    light = picture(page, TIMELINE)
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("html[data-theme=dark]")
    expect("the dark picture differs", picture(page, TIMELINE) != light, True)


def check_hostile(page: Page) -> None:
    page.get_by_role("button", name="Ranges").click()
    expect("names that are missing", [name for name in HOSTILE_NAMES if name not in column(page, 1)], [])
    page.get_by_placeholder("Find events").fill("</script>")
    page.keyboard.press("Enter")
    expect("the selected name", page.locator("#timeline dd").first.inner_text(), HOSTILE_NAMES[0])
    expect("elements made of names", page.locator("main b:not(.tile b), main script").count(), 0)


def check_benchmarks(page: Page) -> None:
    expect("the charts", page.locator("#benchmarks h3").all_text_contents(), ["product", HOSTILE_NAMES[0]])
    expect("the points", page.locator("#benchmarks circle").count(), 7)


def check_million(page: Page) -> None:
    expect("the count", page.locator("#timeline p.hint").inner_text().split()[0], "1,000,000")
    check_zooming(page)
    times = page.locator(TIMELINE).evaluate(TIME_ZOOMS)
    print(f"     a step of zoom takes {statistics.median(times):.0f} ms, and at most {max(times):.0f} ms")
    page.get_by_placeholder("Find events").fill("turn")
    expect("the events found", "200,000 events" in page.locator("#timeline .toolbar").inner_text(), True)


CHECKS: dict[str, Callable[[Page], None]] = {
    "gpu": check_gpu,
    "launch_bound": check_launch_bound,
    "training": check_training,
    "hostile": check_hostile,
    "hostile_gpu": check_hostile,
    "benchmarks": check_benchmarks,
    "million": check_million,
}


def try_everything(page: Page) -> None:
    """Presses every tab and points at every picture, for the errors that this may cause."""
    for button in page.locator(".choices button").all():
        button.click()
        settle(page)
    for i in range(page.locator("canvas, svg").count()):
        for down in (10, 30, 50):
            point_at(page, f"canvas, svg >> nth={i}", 0.5, down)
    expect("figures that are no numbers", page.get_by_text("NaN").or_(page.get_by_text("undefined")).count(), 0)


def check_page(browser: Browser, path: Path) -> None:
    page = browser.new_page(viewport={"width": 1400, "height": 900}, color_scheme="light")
    complaints: list[str] = []
    requests: list[str] = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    start = time.monotonic()
    page.goto(path.as_uri())
    settle(page)
    seconds = time.monotonic() - start
    expect(f"the console of {path.name}", complaints, [])
    sections = page.locator("section").evaluate_all("(all) => all.map((section) => section.id)")
    expect(f"the sections of {path.name}", sections, SECTIONS.get(path.stem, sections))
    if path.stem in CHECKS:
        CHECKS[path.stem](page)
    try_everything(page)
    expect(f"the console of {path.name}", complaints, [])
    expect(f"the requests of {path.name}", requests, [path.as_uri()])
    refused = page.evaluate("fetch('data:,').then(() => false, () => true)")
    expect("the page's policy refuses a fetch", refused, True)
    print(f"ok   {path.name}: {path.stat().st_size / 1e6:.1f} MB, open in {seconds:.1f} s")
    page.close()


def main(chromium: str, folder: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for name in sorted({*SECTIONS, *(path.stem for path in folder.glob("*.html"))}):
            check_page(browser, folder.resolve() / f"{name}.html")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
