"""Chaos game representations (CGRs) as arrays and as image files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placer.errors import InputError, UsageError
from placer.io.escaping import replace_control_characters
from placer.io.outputs import StrPath, write_atomically
from placer.io.python_inputs import BioSequence, convert_sequence
from placer.io.sequences import genome_from_text
from placer.maps.cgr import check_kmer_length, compute_cgr, require_cgr_kmer, unpack_pixels
from placer.sequence.records import Genome, Unusable

CGR_FORMATS = ("png", "svg", "pdf")
MAX_SIDE_PIXELS = 8192


def cgr_image(
    genome: Genome | Unusable | str | bytes | BioSequence, k: int = 9
) -> NDArray[np.bool_]:
    """Return the CGR of ``genome`` as a (2^k, 2^k) array: row 0 on top, True where a k-mer occurs.

    ``genome`` may be sequence text, a Seq or a SeqRecord.
    Raises ``InputError`` if it is unusable or has no k-mer.
    """
    if isinstance(genome, str | bytes):
        genome = genome_from_text("sequence", genome)
    elif not isinstance(genome, Genome | Unusable):
        genome = convert_sequence(genome)
    genome = require_cgr_kmer(genome, k)
    if isinstance(genome, Unusable):
        raise InputError(f"{genome.id}: {genome.reason}")
    return unpack_pixels(compute_cgr(genome.sequence, k))


def validate_cgr_format(path: StrPath, k: int, scale: int) -> str:
    """Return the format given by the suffix of ``path``: png, svg or pdf.

    Raises ``UsageError`` for any other suffix, or if ``k`` or ``scale`` is out of range.
    """
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in CGR_FORMATS:
        raise UsageError(f"Cannot tell the format of {path}. End its name in .png, .svg or .pdf.")
    check_kmer_length(k)
    if not 1 <= scale << k <= MAX_SIDE_PIXELS:
        raise UsageError(f"At k = {k} the scale must be from 1 to {MAX_SIDE_PIXELS >> k}.")
    return format


def write_cgr(
    genome: Genome | Unusable | str | bytes | BioSequence,
    path: StrPath,
    *,
    k: int = 9,
    scale: int = 1,
) -> None:
    """Write the CGR of ``genome``, on the strand given, in the format of the suffix of ``path``.

    A PNG is the image alone, with ``scale`` × ``scale`` pixels per k-mer of ``k`` bases. An SVG or
    PDF also has a base at each corner and a caption.
    """
    format = validate_cgr_format(path, k, scale)
    image = cgr_image(genome, k)
    if format == "png":
        with write_atomically(path) as temporary_path:
            Image.fromarray(~image.repeat(scale, axis=0).repeat(scale, axis=1)).save(
                temporary_path, "PNG"
            )
    else:
        name = f"{genome.id} {genome.organism}" if isinstance(genome, Genome) else ""
        _write_cgr_figure(image, f"{replace_control_characters(name)[:60]}\nk = {k}".strip(), path)


def _write_cgr_figure(image: NDArray[np.bool_], caption: str, path: StrPath) -> None:
    """Write the CGR ``image`` to ``path`` with corner labels and ``caption``."""
    from placer.report.figure import create_figure_file

    with create_figure_file(path, 5, 5.4) as figure:
        axes = figure.subplots()
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=1, interpolation="none", extent=(0, 1, 0, 1))
        axes.set(xticks=[], yticks=[], xlabel=caption)
        axes.spines[:].set(visible=True, linewidth=0.5)
        axes.set(xlim=(-0.005, 1.005), ylim=(-0.005, 1.005))
        for base, x, y in ("A", 0, 0), ("C", 0, 1), ("G", 1, 1), ("T", 1, 0):
            axes.text(1.08 * x - 0.04, 1.08 * y - 0.04, base, size=14, ha="center", va="center")
