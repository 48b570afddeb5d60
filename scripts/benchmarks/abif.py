"""Write ABIF files, for simulated Sanger traces."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

PEAK_SPACING = 12
"""In scans, as on a 3730 sequencer."""
_CHAR, _SHORT, _PSTRING, _DIRECTORY = 2, 4, 18, 1023
_HEADER_BYTES, _ENTRY_FORMAT = 128, ">4sIHHII4sI"


def encode_abif(
    bases: bytes,
    qualities: Sequence[int] | NDArray[np.integer],
    signal: NDArray[np.floating] | None = None,
    centers: NDArray[np.integer] | None = None,
) -> bytes:
    """Return an ABIF file of base calls, with a ``signal`` of shape (scans, ACGT) if given.

    ``centers`` has the scan of each call, by default as in ``simulate_signal``.
    """
    tags = [
        (b"SMPL", 1, _PSTRING, 1, b"\x077000001"),
        (b"PBAS", 2, _CHAR, 1, bases),
        (b"PCON", 2, _CHAR, 1, bytes(map(int, qualities))),
    ]
    if signal is not None:
        centers = PEAK_SPACING * np.arange(1, len(bases) + 1) if centers is None else centers
        tags.append((b"FWO_", 1, _CHAR, 1, b"ACGT"))
        tags.append((b"PLOC", 2, _SHORT, 2, centers.astype(">i2").tobytes()))
        for channel, values in enumerate(signal.T):
            tags.append((b"DATA", 9 + channel, _SHORT, 2, values.astype(">i2").tobytes()))
    body, directory = b"", b""
    for name, number, kind, size, data in tags:
        location = data if len(data) <= 4 else struct.pack(">I", _HEADER_BYTES + len(body))
        directory += struct.pack(
            _ENTRY_FORMAT, name, number, kind, size, len(data) // size, len(data), location, 0
        )
        body += data
    location = struct.pack(">I", _HEADER_BYTES + len(body))
    root = struct.pack(
        _ENTRY_FORMAT, b"tdir", 1, _DIRECTORY, 28, len(tags), len(directory), location, 0
    )
    return (b"ABIF\0e" + root).ljust(_HEADER_BYTES, b"\0") + body + directory


def simulate_signal(bases: bytes) -> NDArray[np.float64]:
    """Return the noiseless signal of ``bases``, with shape (scans, ACGT) and peaks of 1,000."""
    impulses = np.zeros((PEAK_SPACING * (len(bases) + 1), 4))
    calls = np.frombuffer(bases, np.uint8)[:, None] == np.frombuffer(b"ACGT", np.uint8)
    impulses[PEAK_SPACING::PEAK_SPACING] = calls
    peak = 1000 * np.exp(-((np.arange(-PEAK_SPACING, PEAK_SPACING + 1) / 4) ** 2))
    return np.column_stack([np.convolve(channel, peak, "same") for channel in impulses.T])
