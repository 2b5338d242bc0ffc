"""What a fast plugin is built from: the compiler, the rules, similarity and one greedy driver."""

from slatewise.kernels.compiler import expired, inner, jit, packed, summing
from slatewise.kernels.encoding import compile_rules, relaxed
from slatewise.kernels.greedy import Selection, drive, repair, select, select_by, warm_up
from slatewise.kernels.rules import Rules, commit, is_open, placed
from slatewise.kernels.simd import dot, dots
from slatewise.kernels.space import (
    Space,
    along,
    along_four,
    embed,
    forget_columns,
    label_codes,
    row_width,
    scale,
    space_of,
    used_width,
)
from slatewise.kernels.swaps import broken_by_slate, pinned, safe_swaps

__all__ = [
    "Rules",
    "Selection",
    "Space",
    "along",
    "along_four",
    "broken_by_slate",
    "commit",
    "compile_rules",
    "dot",
    "dots",
    "drive",
    "embed",
    "expired",
    "forget_columns",
    "inner",
    "is_open",
    "jit",
    "label_codes",
    "packed",
    "pinned",
    "placed",
    "relaxed",
    "repair",
    "row_width",
    "safe_swaps",
    "scale",
    "select",
    "select_by",
    "space_of",
    "summing",
    "used_width",
    "warm_up",
]
