"""Helpers that read a page's embedded data, SVG paths and printed PDF."""

import io
import json
import subprocess
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from scipy import ndimage


def read_embedded_json(path, element_id="data"):
    """Return the JSON in the script element ``element_id`` of the HTML file at ``path``."""
    text = path.read_text(encoding="utf-8")
    return json.loads(text.partition(f'id="{element_id}">')[2].partition("</script>")[0])


def wait_for_redraw(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def get_point_pixel(page, point, view="view"):
    """Return the viewport [x, y] of ``point`` on the map named by the JavaScript ``view``."""
    page.evaluate(f"{view}.svg.scrollIntoView({{block: 'nearest'}})")
    wait_for_redraw(page)
    return page.evaluate(
        f"""() => {{
            const {{left, top}} = {view}.svg.getBoundingClientRect();
            const [x, y] = {view}.projectPoint({point});
            return [left + x, top + y];
        }}"""
    )


def get_path_data(page, selector):
    """Return the concatenated data of the SVG paths that match ``selector``."""
    wait_for_redraw(page)
    paths = page.locator(selector).evaluate_all("(all) => all.map((p) => p.getAttribute('d'))")
    return "".join(paths)


def is_within(inner, outer):
    """Return whether the locator ``inner`` is inside the locator or box ``outer``, to a pixel."""
    inner_box, outer_box = (
        inner.bounding_box(),
        outer if isinstance(outer, dict) else outer.bounding_box(),
    )
    return all(
        outer_box[axis] - 1 <= inner_box[axis]
        and inner_box[axis] + inner_box[size] <= outer_box[axis] + outer_box[size] + 1
        for axis, size in (("x", "width"), ("y", "height"))
    )


class PdfPage(NamedTuple):
    """A printed page: its words with bounding boxes, and the positions of solid ink, in points."""

    word_boxes: list[tuple[str, np.ndarray]]
    star_pixels: np.ndarray

    @property
    def text(self):
        return " ".join(word for word, _ in self.word_boxes)

    def count_starred_labels(self, label):
        """Return how many occurrences of ``label`` above a map's x axis have a star beside them."""
        axis_bottom = max((box[3] for word, box in self.word_boxes if word == "Axis"), default=0)
        boxes = [box for word, box in self.word_boxes if word == label and box[3] < axis_bottom]
        offsets = [self.star_pixels - self.star_pixels.clip(box[:2], box[2:]) for box in boxes]
        return sum((np.hypot(*gaps.T) < 40).any() for gaps in offsets)


def read_pdf_pages(pdf):
    """Return a ``PdfPage`` for each page of the file ``pdf``."""

    def run_command(*command):
        return subprocess.run(command, capture_output=True, check=True).stdout

    pdf_pages = []
    pages = ElementTree.fromstring(run_command("pdftotext", "-bbox", pdf, "-")).findall(
        ".//{*}page"
    )
    for page_number, page in enumerate(pages, 1):
        corners = ("xMin", "yMin", "xMax", "yMax")
        words = [
            (word.text, np.array([float(word.get(corner)) for corner in corners])) for word in page
        ]
        image_bytes = run_command(
            "pdftoppm", "-r", "144", "-f", str(page_number), "-l", str(page_number), pdf
        )
        ink = np.asarray(Image.open(io.BytesIO(image_bytes))).max(axis=2) < 70
        # Erosion removes text strokes, which are thinner than the centre of a star.
        solid = ndimage.binary_erosion(ink, np.ones((5, 5)))
        pdf_pages.append(PdfPage(words, np.argwhere(solid)[:, ::-1] / 2))
    return pdf_pages
