"""A stand-in for the parts of CuPy that labgraph calls, over the emulator, so that the real driver runs.

Names and signatures are those of CuPy 14. Where CuPy is installed, a test compares them with it.
"""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from labgraph.cuda.driver import Product
from labgraph.cuda.errors import GpuMemoryError
from tests.support.emulator import EmulatedDriver

HANDLE, STREAM, TO_DEVICE, TO_HOST, MAX_DYNAMIC_SHARED = 77, 88, 1, 2, 8


class StatusError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class CUDARuntimeError(StatusError): ...


class CUDADriverError(StatusError): ...


class CUBLASError(StatusError): ...


def _host(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class CuPy:
    """Two cards. `faults` maps a function's name to what it raises, and `current` is the card in use."""

    def __init__(self):
        self.emulator, self.faults, self.current, self.used = EmulatedDriver(), {}, None, set()
        self.major = 8
        runtime = self._namespace("getDeviceCount getDeviceProperties free memcpyAsync")
        vars(runtime).update(
            CUDARuntimeError=CUDARuntimeError, memcpyHostToDevice=TO_DEVICE, memcpyDeviceToHost=TO_HOST
        )
        driver = self._namespace("funcSetAttribute")
        vars(driver).update(
            CUDADriverError=CUDADriverError,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=MAX_DYNAMIC_SHARED,
        )
        cublas = self._namespace("sgemmStridedBatched dgemmStridedBatched")
        vars(cublas).update(CUBLASError=CUBLASError, CUBLAS_OP_N=0, CUBLAS_OP_T=1)
        self.cuda = self._namespace("alloc get_current_stream Module Device")
        vars(self.cuda).update(runtime=runtime, driver=driver, cublas=cublas)

    def _namespace(self, names):
        return SimpleNamespace(**{name: getattr(self, name) for name in names.split()})

    def _enter(self, name, needs_a_card=True):
        if needs_a_card:
            assert self.current is not None, f"{name} was called with no card chosen"
            self.used.add(self.current)
        if name in self.faults:
            raise self.faults[name]

    def Device(self, device=None):
        @contextmanager
        def chosen():
            previous, self.current = self.current, device
            try:
                yield
            finally:
                self.current = previous

        manager = chosen()
        manager.cublas_handle = HANDLE
        return manager

    def getDeviceCount(self):
        self._enter("getDeviceCount", needs_a_card=False)
        return 2

    def getDeviceProperties(self, device):
        sizes = {"totalGlobalMem": 80 << 30, "sharedMemPerBlockOptin": self.emulator.card.shared_bytes}
        return {"name": b"Stand-in", "major": self.major, "minor": 0, **sizes}

    def free(self, ptr):
        self._enter("free")

    def alloc(self, size):
        self._enter("alloc")
        try:
            return self.emulator.alloc(size)
        except GpuMemoryError:
            raise MemoryError("Out of memory allocating") from None

    def get_current_stream(self, device_id=-1):
        return SimpleNamespace(ptr=STREAM, synchronize=lambda: self._enter("synchronize"))

    def memcpyAsync(self, dst, src, size, kind, stream):
        self._enter("memcpyAsync")
        assert stream == STREAM
        if kind == TO_DEVICE:
            self.emulator.upload(dst, _host(src, size))
        else:
            self.emulator.download(src, _host(dst, size))

    def Module(self):
        module = SimpleNamespace()
        module.load = lambda cubin: setattr(module, "cubin", cubin)
        module.get_function = lambda name: _Function(
            self, *self.emulator.load(module.cubin, [(name, 48 << 10)])
        )
        return module

    def funcSetAttribute(self, f, attribute, value):
        self._enter("funcSetAttribute")
        assert attribute == MAX_DYNAMIC_SHARED
        f.kernel = f.kernel[0], value

    def sgemmStridedBatched(
        self, handle, transa, transb, m, n, k, alpha, A, lda, strideA, B, ldb, strideB,
        beta, C, ldc, strideC, batchCount, *, dtype="float32",
    ):  # fmt: skip
        self._enter("gemm")
        alpha, beta = (np.ctypeslib.as_ctypes_type(dtype).from_address(at).value for at in (alpha, beta))
        assert (handle, alpha) == (HANDLE, 1) and beta in (0, 1)
        matrices = A, lda, strideA, B, ldb, strideB, C, ldc, strideC
        self.emulator.library(Product(dtype, transa, transb, beta, m, n, k, batchCount, *matrices))

    def dgemmStridedBatched(self, *arguments):
        self.sgemmStridedBatched(*arguments, dtype="float64")

    def array(self, source):
        """A copy on the current card, of NumPy's array or of one with the CUDA array interface."""
        if interface := getattr(source, "__cuda_array_interface__", None):
            source = np.asarray(SimpleNamespace(__array_interface__=interface))
        return _Array(np.array(source), self.current or 0)

    asarray = array


class _Function:
    def __init__(self, cupy, kernel):
        self.cupy, self.kernel, self.ptr = cupy, kernel, self

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        self.cupy._enter("launch")
        assert all(type(argument) is np.int64 for argument in args)
        self.cupy.emulator.launch(self.kernel, *grid, *block, shared_mem, args)


class _Array:
    """Like CuPy's, it refuses to turn into NumPy's unasked. `gets` counts its copies to the host."""

    def __init__(self, array, card):
        self._array, self.device, self.gets = array, SimpleNamespace(id=card), 0
        self.data, self.__cuda_array_interface__ = (
            SimpleNamespace(ptr=array.ctypes.data),
            array.__array_interface__,
        )
        self.shape, self.dtype, self.flags, self.ndim = array.shape, array.dtype, array.flags, array.ndim

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, index):
        return _Array(self._array[index], self.device.id)

    def __int__(self):
        return int(self._array)

    def fill(self, value):
        self._array.fill(value)

    def copy(self, order="C"):
        return _Array(self._array.copy(order), self.device.id)

    def get(self):
        self.gets += 1
        return self._array.copy()
