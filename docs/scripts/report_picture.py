"""Take the picture of the report again: ``python docs/scripts/report_picture.py``.

The report is on the demo's data. This needs the extras "demo" and "report", Playwright and
Chromium.
"""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from ease_native._cli.demo import _purchases

PICTURE = Path(__file__).resolve().parents[1] / "pictures" / "report.png"
WIDTH = 940  # of the window, in pixels


def write_report(folder: Path) -> Path:
    data, report = folder / "baskets.parquet", folder / "report.html"
    purchases = _purchases()[["basket_id", "item"]]
    titles = {item: item.partition(": ")[2].capitalize() for item in purchases["item"].unique()}
    purchases.assign(title=purchases["item"].map(titles)).to_parquet(data)
    command = [
        "report",
        data,
        "--user",
        "basket_id",
        "--item",
        "item",
        "--titles",
        data,
        "-o",
        report,
    ]
    subprocess.run([sys.executable, "-m", "ease_native", *command], check=True)
    return report


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = write_report(Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 600})
        page.goto(report.as_uri())
        page.add_style_tag(content=".cards article:nth-child(n + 3) { display: none }")
        whole = Image.open(io.BytesIO(page.screenshot(full_page=True)))
        middle, end = (
            int(page.locator(part).bounding_box()["y"]) for part in ("#customers", "footer")
        )
    # The figures stand on the left, and the first row of each kind of example on the right.
    halves = [
        whole.crop((0, top - 24, WIDTH, bottom - 8))
        for top, bottom in ((24, middle), (middle, end))
    ]
    size = 2 * WIDTH, max(half.height for half in halves)
    picture = Image.new("RGB", size, whole.getpixel((0, 0)))
    for at, half in enumerate(halves):
        picture.paste(half, (at * WIDTH, 0))
    picture.quantize(64, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
