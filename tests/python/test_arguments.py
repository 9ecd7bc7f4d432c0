import gc
import weakref

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import DTYPES, NUMPY, add_program, assert_equal, python, sample

SHAPE = (11, 37)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def add(target):
    return tw.compile(add_program(), target=target)


@pytest.fixture
def added():
    return tw.compile(add_program(), out_idx=2, target="interpreter")


@T.prim_func
def echo(count: T.int32, scale: T.float32, flag: T.bool, Out: T.Tensor(3, "float64")):
    Out[0], Out[1], Out[2] = count, scale, flag


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, "uint8")[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


LAYOUTS = {
    "transposed": np.asfortranarray,
    "stepped": lambda a: np.repeat(a, 3, 1)[:, ::3],
    "padded rows": lambda a: np.pad(a, 2)[2:-2, 2:-2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_inputs_and_outputs_may_have_any_layout(add, rng, layout):
    a, b, c = (sample(rng, SHAPE) for _ in range(3))
    out = layout(c)
    add(layout(a), b, out)
    assert_equal(out, a + b)


def test_inputs_may_be_broadcast_and_read_only(add, rng):
    a, row, out = sample(rng, SHAPE), sample(rng, 37), sample(rng, SHAPE)
    add(a, np.broadcast_to(row, SHAPE), out)
    assert_equal(out, a + row)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_tensors_may_be_empty(target, torch, shape):
    kernel = tw.compile(add_program(), out_idx=2, target=target)
    assert kernel(np.zeros(shape, "float32"), np.zeros(shape, "float32")).shape == shape
    assert kernel(torch.zeros(shape), torch.zeros(shape)).shape == shape


def test_an_input_that_overlaps_an_output_is_read_as_it_was(add, rng):
    memory, b = sample(rng, (21, 37)), sample(rng, (20, 37))
    for source, destination in [(memory[:20], memory[1:]), (memory[:20], memory[:20])]:
        expected = source + b
        add(source, b, destination)
        assert_equal(destination, expected)


def test_outputs_may_not_overlap(target):
    @T.prim_func
    def two(First: T.Tensor(4), Second: T.Tensor(4)):
        T.fill(First, 1)
        T.fill(Second, 2)

    memory = np.zeros(6, "float32")
    with pytest.raises(ValueError, match=r"First.*Second|Second.*First"):
        tw.compile(two, target=target)(memory[:4], memory[2:])
    assert not memory.any()


def identity(dtype, shape=(5,)):
    @T.prim_func
    def main(A: T.Tensor(shape, dtype), B: T.Tensor(shape, dtype)):
        T.copy(A, B)

    return tw.compile(main, out_idx=[-1], target="interpreter")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_passes_as_numpy_and_as_torch(torch, rng, dtype):
    a = sample(rng, 5, dtype)
    array = identity(dtype)(a)
    assert (type(array), array.dtype, array.tobytes()) == (np.ndarray, NUMPY[dtype], a.tobytes())
    assert array.flags.writeable

    source = torch.from_numpy(a.view("uint8")).view(getattr(torch, a.dtype.name))
    tensor = identity(source.dtype)(source)
    assert (type(tensor), tensor.dtype) == (torch.Tensor, source.dtype)
    assert tensor.view(torch.uint8).numpy().tobytes() == a.tobytes()


def test_tensors_may_have_no_dimensions(torch):
    kernel = identity("float32", ())
    assert kernel(np.float32(3)).tolist() == kernel(torch.tensor(3.0)).tolist() == 3


class Exporter:
    """A tensor of a library that speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self):
        return self.array.__dlpack__()


def test_any_dlpack_tensor_is_taken(added, rng):
    a, b = sample(rng, SHAPE), np.asfortranarray(sample(rng, SHAPE))
    assert_equal(added(Exporter(a), OldExporter(b)), a + b)


def test_one_torch_input_makes_the_outputs_torch(added, torch, rng):
    a, b = sample(rng, SHAPE), sample(rng, SHAPE)
    for out in added(a, torch.from_numpy(b)), added(torch.from_numpy(a), b):
        assert isinstance(out, torch.Tensor)
        assert_equal(out, a + b)


def test_torch_views_parameters_and_tensors_with_gradients_are_read(added, torch):
    a = torch.nn.Parameter(torch.arange(35.0).reshape(5, 7))
    b = (torch.arange(99.0, requires_grad=True) * 2).reshape(9, 11).T[3:8, 1:8]
    assert torch.equal(added(a, b), a + b)


def test_a_torch_without_the_exchange_api_still_works(torch):
    code = """if True:
        import torch, tilewright as tw, support
        torch.Tensor.__dlpack_c_exchange_api__ = None
        kernel = tw.compile(support.add_program("bfloat16"), out_idx=2, target="interpreter")
        a = torch.ones(3, 2, dtype=torch.bfloat16, requires_grad=True)
        assert torch.equal(kernel(a, a), a + a)
    """
    python("-c", code, cwd=__file__.rpartition("/")[0])


def test_a_call_keeps_no_argument_and_an_output_outlives_its_kernel(torch):
    for a in np.ones(5, "float32"), torch.ones(5):
        argument = a[:]
        gone = weakref.ref(argument)
        view = identity("float32")(argument)[1:]
        del argument
        gc.collect()
        identity("float32")(a * 0)
        assert gone() is None
        assert view.tolist() == [1] * 4


def zeros(shape=(2, 3), dtype="float32"):
    return np.zeros(shape, dtype)


WRONG_ARRAYS = {
    "dtype": (zeros(dtype="float64"), TypeError, "float64"),
    "complex": (zeros(dtype="complex64"), TypeError, "complex64"),
    "uint64": (zeros(dtype="uint64"), TypeError, "uint64"),
    "objects": (zeros(dtype=object), TypeError, "object"),
    "list": ([[0.0] * 3] * 2, TypeError, "list"),
    "none": (None, TypeError, "None"),
    "number": (1.5, TypeError, "float"),
    "shape": (zeros((2, 4)), ValueError, "4"),
    "rank": (zeros((1, 2, 3)), ValueError, r"\(1, 2, 3\)"),
    "too many dimensions": (zeros((1,) * 9), ValueError, "dimensions"),
    "byte order": (zeros(dtype=np.dtype("float32").newbyteorder()), ValueError, "byte-swapped"),
    "odd stride": (zeros(dtype="f4, u1")["f0"], ValueError, "stride"),
}


@pytest.mark.parametrize(("b", "error", "detail"), WRONG_ARRAYS.values(), ids=list(WRONG_ARRAYS))
def test_a_wrong_array_is_refused_by_name(added, b, error, detail):
    with pytest.raises(error, match=rf"\bB\b.*{detail}"):
        added(zeros(), b)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_torch_tensor_without_plain_memory_is_refused_by_name(added, torch):
    a = torch.ones(2, 3)
    unreadable = [
        a.to_sparse(),
        a.to_sparse_csr(),
        a.to("meta"),
        torch.complex(a, a).conj(),
        torch.complex(a, a).conj().imag,
        torch.nested.nested_tensor([a[0], a[1]]),
        torch._efficientzerotensor(2, 3),
    ]
    for b in unreadable:
        with pytest.raises((TypeError, ValueError), match=r"\bB\b"):
            added(a, b)


def test_an_output_must_be_writable_and_distinct_cells(add):
    frozen = zeros()
    frozen.flags.writeable = False
    repeated = np.lib.stride_tricks.as_strided(zeros(), strides=(0, 4))
    for out in frozen, Exporter(frozen), repeated:
        with pytest.raises(ValueError, match=r"\bC\b"):
            add(zeros(), zeros(), out)


def test_a_tensor_that_the_kernel_never_uses_may_be_none(target):
    N = T.symbolic("N")

    @T.prim_func
    def optional(Unused: T.Tensor((N, N + 1), "int8"), A: T.Tensor(N), Out: T.Tensor(N)):
        T.vadd(A, 1, Out)

    assert tw.compile(optional, out_idx=2, target=target)(None, zeros(3)).tolist() == [1, 1, 1]


def test_a_wrong_argument_count_and_keywords_are_refused(added):
    for arguments in [(), (zeros(),), (zeros(),) * 3]:
        with pytest.raises(TypeError, match="2 arguments"):
            added(*arguments)
    with pytest.raises(TypeError, match="by position"):
        added(zeros(), B=zeros())


def test_scalars_may_be_python_numpy_or_torch_numbers(target, torch):
    kernel = tw.compile(echo, out_idx=3, target=target)
    for arguments in [
        (-3, 2, True),
        (np.int64(-3), np.float16(2), np.True_),
        (np.array(-3, "int8"), NUMPY["bfloat16"].type(2), np.array(True)),
        (torch.tensor(-3), torch.tensor([2.0]), torch.tensor(True)),
    ]:
        out = kernel(*arguments)
        assert isinstance(out, np.ndarray)
        assert out.tolist() == [-3, 2, 1]


@pytest.mark.parametrize(
    ("count", "error"),
    [
        (2**31, ValueError),
        (2**70, ValueError),
        (1.5, TypeError),
        ("1", TypeError),
        (zeros(), TypeError),
    ],
)
def test_a_wrong_scalar_is_refused_by_name(count, error):
    with pytest.raises(error, match="count"):
        tw.compile(echo, out_idx=3, target="interpreter")(count, 1.0, True)


def test_out_idx_gives_none_a_tensor_or_a_list_in_its_own_order():
    @T.prim_func
    def two(A: T.Tensor(1, "int32"), n: T.int32, B: T.Tensor(2, "int32")):
        A[0], B[0] = n, -n

    def compiled(out_idx):
        return tw.compile(two, out_idx, "interpreter")

    assert compiled(None)(zeros(1, "int32"), 4, zeros(2, "int32")) is None
    assert compiled(0)(4, zeros(2, "int32")).tolist() == [4]
    outputs = compiled([-1, 0])(4)
    assert type(outputs) is list
    assert [out.tolist() for out in outputs] == [[-4, 0], [4]]
    for wrong in 1, 3, [0, 0]:
        with pytest.raises(ValueError, match="out_idx"):
            compiled(wrong)
