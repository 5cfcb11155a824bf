"""How long report.html takes to open in Chromium, and to search, on a large run.

    python bench/report_page.py [CASES]

The run is a real one, over two recordings with evidence and a tool call in each reply. Their
traces fill the room that the page has for them. The tab's CPU time is steadier on a busy machine.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from _harness import answer_to, timed_pytest, write_cases
from playwright.sync_api import sync_playwright

SIDES = ("baseline", "candidate")
PASSAGE = "Parcels leave the warehouse within two working days of the order. " * 15
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_project(folder, count):
    write_cases(folder, count)
    (folder / "gate.toml").write_text("[run]\nrepetitions = 1\n")
    for side in SIDES:
        with (folder / f"{side}.jsonl").open("w") as file:
            for n in range(count):
                row = {
                    "case_id": f"order-{n}",
                    "output": answer_to(f"Where is order {n}", side),
                    "evidence": [{"id": f"shipping-{n % 50}", "text": PASSAGE}],
                    "tool_calls": [{"name": "find_order", "arguments": {"order": n}}],
                }
                print(json.dumps(row), file=file)


def visit(browser, path):
    """Seconds until each step is on the screen in a fresh tab, and the tab's CPU seconds."""
    page, seconds = browser.new_page(), {}
    page.set_default_timeout(120_000)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable")

    def cpu():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ProcessTime")

    used = 0
    steps = {
        "open": (lambda: page.goto(path.as_uri()), ".case"),
        "open a case": (lambda: page.locator(".case > summary").first.click(), ".case-body"),
        "first search": (lambda: page.fill("#search", "shipping-7 sorry"), ".case"),
        "next search": (lambda: page.fill("#search", "shipping-8"), ".case"),
    }
    for name, (act, result) in steps.items():
        started = time.perf_counter()
        act()
        page.wait_for_selector(result)
        page.evaluate(PAINTED)
        elapsed, before, used = time.perf_counter() - started, used, cpu()
        seconds[name] = elapsed, used - before
    page.close()
    return seconds


def main(count):
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        write_project(folder, count)
        run = timed_pytest(folder, *(f"--aigate-{side}=recorded:{side}.jsonl" for side in SIDES))
        assert len(run.report["cases"]) == count
        path = folder / "aigate-report/report.html"
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        visits = [visit(browser, path) for _ in range(3)]
        print(f"{count:,} cases, {path.stat().st_size / 2**20:.1f} MiB; medians of 3 visits:")
        for step in visits[0]:
            wall, cpu = map(statistics.median, zip(*(each[step] for each in visits), strict=True))
            print(f"  {step}: {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
