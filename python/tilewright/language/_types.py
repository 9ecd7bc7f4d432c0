"""Dtypes, tensor annotations and symbolic sizes."""

from tilewright import _core
from tilewright.errors import CompileError
from tilewright.frontend import TensorType
from tilewright.language._arguments import Value


class DType(str):
    """A dtype's name. It also annotates a scalar parameter, and converts a value when called."""

    def __call__(self, value: Value | str) -> _core.Operand:
        return _core.cast(float(value) if isinstance(value, str) else value, self)


Tensor = Buffer = TensorType

bool = DType("bool")
int8 = DType("int8")
int16 = DType("int16")
int32 = DType("int32")
int64 = DType("int64")
uint8 = DType("uint8")
uint16 = DType("uint16")
uint32 = DType("uint32")
float8_e4m3 = float8_e4m3fn = DType("float8_e4m3")
float8_e5m2 = DType("float8_e5m2")
float16 = DType("float16")
bfloat16 = DType("bfloat16")
float32 = DType("float32")
float64 = DType("float64")

_symbols: dict[str, _core.Operand] = {}


def symbolic(name: str, dtype: str = "int32") -> _core.Operand:
    """A size that each call takes from its tensors. The same name is the same size."""
    if "int" not in str(dtype):
        raise CompileError(f"the symbolic size {name} must be an integer, not {dtype}")
    return _symbols.setdefault(name, _core.variable(name, "int64"))


def dynamic(name: str, dtype: str = "int32") -> _core.Operand | tuple[_core.Operand, ...]:
    """As `symbolic`; several names, split by commas or spaces, give a tuple."""
    symbols = tuple(symbolic(part, dtype) for part in name.replace(",", " ").split())
    return symbols[0] if len(symbols) == 1 else symbols
