"""Moves ids and text between Arrow's arrays and the catalogue's columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.contract.columns import Column, Keys, Labels, Rows
from slatewise.contract.texts import Texts

_BATCH = 8_192


def texts_of(strings: pa.Array) -> Texts:
    """Arrow's strings in the catalogue's layout, which is Arrow's own."""
    _, offsets, data = pa.concat_arrays([strings.cast(pa.large_string())]).buffers()
    return Texts(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64, len(strings) + 1))


def strings_of(values: Sequence[str] | Keys) -> pa.Array:
    """Text or ids as Arrow's strings."""
    if isinstance(values, Texts):
        buffers = pa.py_buffer(values.offsets), pa.py_buffer(values.data)
        return pa.LargeStringArray.from_buffers(len(values), *buffers)
    # Asked for strings at once, Arrow would keep the NULs that pad ids.
    binary = pa.chunked_array([pa.array(values, pa.binary())])
    return binary.cast(pa.large_string()).combine_chunks()


def keys_from(strings: pa.Array | pa.ChunkedArray) -> Keys:
    """Arrow's strings as ids."""
    batches = (strings.slice(at, _BATCH).cast(pa.binary()) for at in range(0, len(strings), _BATCH))
    return np.concatenate([np.array(batch.to_pylist(), np.bytes_) for batch in batches])


def labels_of(flat: pa.Array, lengths: Rows) -> Labels:
    """Encode `flat`, which holds each item's values in turn, `lengths` of them."""
    values = pc.unique(flat)
    values = values.take(pc.sort_indices(values))
    codes = np.full((len(lengths), lengths.max(initial=1)), -1, np.int32)
    codes[np.arange(codes.shape[1]) < lengths[:, None]] = pc.index_in(flat, values).to_numpy()
    return Labels(codes, texts_of(values))


def padded(column: Column, length: int) -> Column:
    """A copy of a column, with missing values added up to `length`."""
    extra = (0, length - len(column))
    if isinstance(column, Labels):
        return Labels(np.pad(column.codes, (extra, (0, 0)), constant_values=-1), column.values)
    return np.pad(column, extra, constant_values=np.nan)


def return_memory() -> None:
    """Have Arrow's allocator and C's give back what they hold free, before the next large step."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
