"""The npuir dialect of TileLang-Ascend, imported as `T`."""

# ruff: noqa: F401

from tilewright.frontend import macro, prim_func
from tilewright.language._elementwise import (
    clear,
    fill,
    vabs,
    vadd,
    vand,
    vbitcast,
    vbrc,
    vcast,
    vclamp,
    vcmp,
    vcos,
    vdiv,
    verf,
    vexp,
    vexp2,
    vln,
    vlog2,
    vmax,
    vmin,
    vmul,
    vnot,
    vor,
    vpow,
    vrec,
    vrelu,
    vrsqrt,
    vselect,
    vshl,
    vshr,
    vsigmoid,
    vsin,
    vsqrt,
    vsub,
    vtanh,
    vxor,
)
from tilewright.language._memory import (
    alloc_fragment,
    alloc_L0A,
    alloc_L0B,
    alloc_L0C,
    alloc_L1,
    alloc_local,
    alloc_shared,
    alloc_ub,
    alloc_var,
    atomic_add,
    atomic_addx4,
    copy,
    gemm,
    load_nd2nz,
    print,
    store_fixpipe,
    store_nz2nd,
)
from tilewright.language._reductions import (
    cumsum,
    reduce,
    reduce_absmax,
    reduce_abssum,
    reduce_max,
    reduce_min,
    reduce_sum,
)
from tilewright.language._scalars import (
    Cast,
    abs,
    cast,
    ceil,
    ceildiv,
    clamp,
    cos,
    erf,
    exp,
    exp2,
    floor,
    floordiv,
    floormod,
    if_then_else,
    infinity,
    log,
    log2,
    max,
    min,
    nearbyint,
    pow,
    reinterpret,
    round,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
    trunc,
)
from tilewright.language._shapes import (
    arange,
    concat,
    deinterleave,
    flip,
    gather,
    interleave,
    pad,
    reshape,
    transpose,
)
from tilewright.language._structure import (
    Kernel,
    Parallel,
    Pipelined,
    Scope,
    block_barrier,
    grid,
    pipe_barrier,
    rs,
    serial,
    set_flag,
    subblock_barrier,
    sync_block_set,
    sync_block_wait,
    unroll,
    vectorized,
    wait_flag,
)
from tilewright.language._types import (
    Buffer,
    Tensor,
    bfloat16,
    bool,
    dynamic,
    float8_e4m3,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    symbolic,
    uint8,
    uint16,
    uint32,
)

Select = if_then_else
Serial = serial
vLn = vln

# The older names of the same operations.
npuir_add = vadd
npuir_sub = vsub
npuir_mul = vmul
npuir_div = vdiv
npuir_max = vmax
npuir_min = vmin
npuir_pow = vpow
npuir_and = vand
npuir_or = vor
npuir_xor = vxor
npuir_shl = vshl
npuir_shr = vshr
npuir_not = vnot
npuir_abs = vabs
npuir_exp = vexp
npuir_ln = vln
npuir_sqrt = vsqrt
npuir_rsqrt = vrsqrt
npuir_sigmoid = vsigmoid
npuir_rec = vrec
npuir_relu = vrelu
npuir_exp2 = vexp2
npuir_log2 = vlog2
npuir_vsin = vsin
npuir_vcos = vcos
npuir_verf = verf
npuir_vtanh = vtanh
npuir_cmp = vcmp
npuir_select = vselect
npuir_clamp = vclamp
npuir_cast = vcast
npuir_bitcast = vbitcast
npuir_brc = vbrc
npuir_fill = fill
npuir_clear = clear
npuir_load_nd2nz = load_nd2nz
npuir_store_nz2nd = store_nz2nd
npuir_store_fixpipe = store_fixpipe
npuir_atomic_add = atomic_add
npuir_atomic_addx4 = atomic_addx4
npuir_dot = gemm
npuir_reduce = reduce
npuir_cumsum = cumsum
npuir_reshape = reshape
npuir_transpose = transpose
npuir_flip = flip
npuir_arange = arange
npuir_concat = concat
npuir_pad = pad
npuir_gather = gather
npuir_interleave = interleave
npuir_deinterleave = deinterleave


def __getattr__(name: str) -> object:
    import difflib

    close = difflib.get_close_matches(name, [key for key in globals() if key[0] != "_"], n=1)
    advice = f"; did you mean T.{close[0]}?" if close else ""
    raise AttributeError(f"the language has no T.{name}{advice}")
