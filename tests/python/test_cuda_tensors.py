"""Calls on the CUDA tensors of other libraries. On the harness, stand-ins play those tensors."""

import ctypes
import math
import os

import numpy as np
import pytest

import tilewright as tw
from support import add_program, assert_equal, python, sample, write

pytestmark = pytest.mark.any_isa
ON_DEVICE = os.environ.get("TILEWRIGHT_TEST_CUDA") == "device"
on_harness = pytest.mark.skipif(ON_DEVICE, reason="it looks into the harness")
on_device = pytest.mark.skipif(not ON_DEVICE, reason="it needs a GPU")
STREAM = 0x5000


class Harness:
    """The simulated driver, with device 1 current."""

    def __init__(self):
        self.library = ctypes.CDLL(os.environ["TILEWRIGHT_CUDA_DRIVER"])
        context = ctypes.c_void_p()
        self.library.cuInit(0)
        self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1)
        self.library.cuCtxPushCurrent_v2(context)

    def __getattr__(self, name):
        function = getattr(self.library, name)
        return lambda *words: function(*map(ctypes.c_void_p, words))


@pytest.fixture
def harness():
    driver = Harness()
    yield driver
    driver.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


class DeviceArray:
    """A float32 array in the harness's memory that speaks DLPack."""

    __dlpack_c_exchange_api__ = None

    def hold(self, harness, values, stream):
        self.harness, self.values, self.stream = harness, values, stream
        self.address = ctypes.c_void_p()
        harness.cuMemAllocAsync(ctypes.addressof(self.address), values.nbytes, stream)
        harness.cuMemcpyAsync(self.data_ptr(), values.ctypes.data, values.nbytes, stream)
        return self

    def data_ptr(self):
        return self.address.value

    def detach(self):
        return self

    def __dlpack__(self):
        capsule = self.values.__dlpack__()
        content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )(capsule, b"dltensor")
        # A DLTensor starts with its data, the kind of its device, and the number of that.
        ctypes.c_void_p.from_address(content).value = self.data_ptr()
        (ctypes.c_int32 * 2).from_address(content + 8)[:] = [2, 1]
        return capsule

    def fetch(self):
        result = np.empty_like(self.values)
        self.harness.cuMemcpyAsync(result.ctypes.data, self.data_ptr(), result.nbytes, self.stream)
        assert self.harness.cuStreamSynchronize(self.stream) == 0
        return result


@on_harness
def test_any_dlpack_tensor_runs_on_the_default_stream_of_its_device(harness, rng):
    a, b, c = (DeviceArray().hold(harness, sample(rng, (9, 40)), None) for _ in range(3))
    waits = harness.harness_waits()
    tw.compile(add_program())(a, b, c)
    assert harness.harness_waits() == waits
    assert_equal(c.fetch(), a.values + b.values)
    with pytest.raises(TypeError, match="pass the outputs as arguments"):
        tw.compile(add_program(), out_idx=2)(a, b)
    with pytest.raises(ValueError, match="'B' is on the CPU, but 'A' is on CUDA device 1"):
        tw.compile(add_program())(a, b.values, c)


@on_harness
def test_the_tools_that_read_tensors_on_the_host_refuse_them(harness, rng):
    a, b = (DeviceArray().hold(harness, sample(rng, (9, 40)), None) for _ in range(2))
    add = tw.compile(add_program(), out_idx=2)
    for tool in (tw.check, tw.verify):
        with pytest.raises(ValueError, match="'A' must be on the CPU"):
            tool(add, a, b)

    @tw.autotune(configs=[{"unused": 1}], supply_prog=lambda _: [a, b])
    @tw.jit(out_idx=2)
    def tuned(unused=0):
        return add_program()

    with pytest.raises(ValueError, match="on the CPU"):
        tuned()


@on_harness
def test_a_torch_tensor_brings_its_current_stream_and_its_allocator(harness, rng, monkeypatch):
    import torch

    class Tensor(DeviceArray, torch.Tensor):
        pass

    def tensor(values):
        return torch.Tensor._make_subclass(Tensor, torch.zeros(values.shape)).hold(
            harness, values, STREAM
        )

    def empty(shape, dtype, device):
        assert (dtype, device) == (torch.float32, torch.device("cuda:1"))
        made.append(tensor(np.full(shape, math.nan, "float32")))
        return made[-1]

    made = []
    streams = {1: STREAM}
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", streams.get, raising=False)
    monkeypatch.setattr(torch, "empty", empty)
    a, b = tensor(sample(rng, (9, 40))), tensor(sample(rng, (9, 40)))
    elsewhere = harness.harness_pending(1, None)
    c = tw.compile(add_program(), out_idx=2)(a, b)
    assert c is made[0]
    assert harness.harness_pending(1, None) == elsewhere
    assert_equal(c.fetch(), a.values + b.values)


def test_a_fault_that_nobody_asked_about_is_printed_at_exit(tmp_path):
    script = f"""
        import os, sys
        import numpy as np
        import tilewright as tw
        import tilewright.language as T

        @T.prim_func
        def stray(A: T.Tensor(4), i: T.int32):
            A[i] = 1

        if {ON_DEVICE}:
            import torch
            tw.compile(stray)(torch.zeros(4, device="cuda"), 7)
            torch.cuda.synchronize()
        else:
            sys.path.append({os.path.dirname(__file__)!r})
            from test_cuda_tensors import DeviceArray, Harness
            array = DeviceArray().hold(Harness(), np.zeros(4, "float32"), None)
            tw.compile(stray)(array, 7)
            array.fetch()
    """
    message = python(write(tmp_path / "script.py", script)).stderr
    assert "its results were wrong" in message
    assert "script.py:9: index 7 is out of range" in message


@on_device
def test_torch_tensors_run_on_the_current_stream_and_in_graphs():
    import torch

    add = tw.compile(add_program(), out_idx=2)
    a, b = torch.randn(2, 300, 500, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        a.mul_(2)
        late = add(a, b)
        assert not side.query()
    side.synchronize()
    assert torch.equal(late, a + b)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = add(add(a.T, b.T), b.T)
    a.normal_()
    graph.replay()
    assert torch.equal(captured, a.T + b.T + b.T)


@on_device
def test_the_operators_take_torch_tensors_and_give_gradients():
    import torch

    a, b = (torch.randn(200, 200, device="cuda", requires_grad=True) for _ in range(2))
    ours, theirs = tw.ops.matmul(a, b), a @ b
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3)
    gradients = [torch.autograd.grad(result.square().mean(), (a, b)) for result in (ours, theirs)]
    torch.testing.assert_close(*gradients)
