"""Element types in each library, lossless conversion between tensors and arrays, and reference casts."""

from ascendbench.dtypes.oracle import reference_cast
from ascendbench.dtypes.table import DTYPES, DType, DTypeError, dtype_of, from_code
from ascendbench.dtypes.tensors import to_array, to_tensor

__all__ = ["DTYPES", "DType", "DTypeError", "dtype_of", "from_code", "reference_cast", "to_array", "to_tensor"]
