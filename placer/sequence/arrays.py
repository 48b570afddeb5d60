"""Array type aliases, named by dtype, and read-only views."""

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
UInt8Array = NDArray[np.uint8]
UInt16Array = NDArray[np.uint16]
UInt32Array = NDArray[np.uint32]
UInt64Array = NDArray[np.uint64]
Int32Array = NDArray[np.int32]
Int64Array = NDArray[np.int64]
IntpArray = NDArray[np.intp]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]


def view_read_only[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    """Return a contiguous, read-only view of ``array``, copying it only if it is not contiguous.

    Memory-mapped arrays are read-only, so a kernel given such views compiles for one signature.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
