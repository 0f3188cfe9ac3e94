"""Launches a kernel that ptx-dsl exported, on PyTorch's tensors and current stream.

It takes numbers, slices, views, tiled tensor maps and options of these. It calls the driver through
ctypes, so nothing is compiled.
"""

import ctypes
import functools
import json
import struct
import sys
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import torch

MAX_DYNAMIC_SHARED_BYTES = 8  # CUfunction_attribute
MAPPED_INTO_DEVICE = 2  # for cuMemHostAlloc

# For each type of element: PyTorch's type, and the CUtensorMapDataType.
TYPES = {
    "u8": (torch.uint8, 0), "s8": (torch.int8, 0),
    "u16": (torch.uint16, 1), "s16": (torch.int16, 1),
    "u32": (torch.uint32, 2), "s32": (torch.int32, 3),
    "u64": (torch.uint64, 4), "s64": (torch.int64, 5),
    "f16": (torch.float16, 6), "bf16": (torch.bfloat16, 9),
    "f32": (torch.float32, 7), "f64": (torch.float64, 8),
    "e4m3": (torch.float8_e4m3fn, 0), "e5m2": (torch.float8_e5m2, 0),
}

# The codes of `struct`, for what can be passed by value or shown in a message.
CODES = {
    "u8": "B", "s8": "b", "u16": "H", "s16": "h", "u32": "I", "s32": "i", "u64": "Q", "s64": "q",
    "f16": "e", "f32": "f", "f64": "d", "bool": "?",
}


class CheckFailed(RuntimeError):
    """An index was out of bounds, or another of the kernel's checks failed."""


@functools.cache
def driver():
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def call(name, *arguments):
    if status := getattr(driver(), name)(*arguments):
        text = ctypes.c_char_p(b"unknown error")
        driver().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"{name} failed with {status}: {text.value}")


def require(holds, message):
    if not holds:
        raise ValueError(message)


def words(*numbers):
    return [struct.pack("<Q", number) for number in numbers]


def aligned_strides(tensor, align):
    """The strides, with 0 where an extent is 1, if rows are contiguous and start on `align` bytes."""
    strides = [0 if n == 1 else stride for n, stride in zip(tensor.shape, tensor.stride())]
    if align > 1:
        require(tensor.shape[-1] == 1 or strides[-1] == 1, "its rows must be contiguous")
        starts = [tensor.data_ptr(), *(stride * tensor.element_size() for stride in strides[:-1])]
        require(all(start % align == 0 for start in starts), f"its rows must start on {align} bytes")
    return strides


def tensor_map(tensor, parameter):
    rank, tile, size = parameter["rank"], parameter["tile"], tensor.element_size()
    if tile is None:
        return bytes(128)
    row = tensor.shape[-1] * size
    require(not parameter["writes"] or row % 16 == 0, "a row must be a multiple of 16 bytes")
    pitches = [stride * size for stride in aligned_strides(tensor, 16)[:-1]]
    pitches = [-(-row // 16) * 16 if n == 1 else pitch for n, pitch in zip(tensor.shape, pitches)]

    def innermost_first(ctype, numbers):
        return (ctype * rank)(*reversed(numbers))

    room = ctypes.create_string_buffer(255)
    encoded = (ctypes.addressof(room) + 127) // 128 * 128
    call(
        "cuTensorMapEncodeTiled", c_void_p(encoded), TYPES[parameter["element"]["type"]][1], rank,
        c_void_p(tensor.data_ptr()), innermost_first(c_uint64, tensor.shape),
        innermost_first(c_uint64, pitches), innermost_first(c_uint32, tile["box"]),
        innermost_first(c_uint32, [1] * rank), 0, [0, 32, 64, 128].index(tile["swizzle_bytes"]), 0, 0,
    )
    return ctypes.string_at(encoded, 128)


class Kernel:
    """An exported file, loaded on one device for the life of the process."""

    def __init__(self, path, device):
        text = Path(path).read_text()
        header = "".join(line[3:] for line in text.splitlines() if line.startswith("//|"))
        self.needs = needs = json.loads(header or "{}")
        known = (needs.get("format"), needs.get("version")) == ("ptx-dsl", 1)
        require(known, f"{path} is not an export of ptx-dsl in version 1")

        self.device = device
        self.context, self.module, self.function, self.record = (c_void_p() for _ in range(4))
        with torch.cuda.device(device):
            torch.cuda.synchronize()  # Makes PyTorch's context current.
            call("cuCtxGetCurrent", byref(self.context))
            call("cuModuleLoadData", byref(self.module), text.encode())
            call("cuModuleGetFunction", byref(self.function), self.module, needs["entry"].encode())
            shared = needs["dynamic_shared_bytes"]
            call("cuFuncSetAttribute", self.function, MAX_DYNAMIC_SHARED_BYTES, shared)
            if failure := needs["failure"]:
                size, address = failure["record_bytes"], c_uint64()
                call("cuMemHostAlloc", byref(self.record), c_size_t(size), MAPPED_INTO_DEVICE)
                ctypes.memset(self.record, 0, size)
                call("cuMemHostGetDevicePointer_v2", byref(address), self.record, 0)
                self._write(failure["record_symbol"], bytes(address))

    def launch(self, blocks, *arguments):
        """Starts a grid of `blocks`, with x first. A written tensor may overlap no other, nor itself."""
        parameters = self.needs["parameters"]
        require(len(arguments) == len(parameters), f"the kernel takes {len(parameters)} arguments")
        if 0 in blocks:
            return
        with torch.cuda.device(self.device):
            call("cuCtxSetCurrent", self.context)  # A new thread has none.
            slots = []
            for parameter, argument in zip(parameters, arguments):
                sizes = [slot["bytes"] for slot in parameter["slots"]]
                try:
                    slots += self._encode(parameter, sizes, argument)
                except ValueError as error:
                    raise ValueError(f"argument `{parameter['name']}`: {error}") from None
            call(
                "cuLaunchCooperativeKernel" if self.needs["is_cooperative"] else "cuLaunchKernel",
                self.function, *(*blocks, 1, 1)[:3], *self.needs["block"],
                self.needs["dynamic_shared_bytes"], c_void_p(torch.cuda.current_stream().cuda_stream),
                (ctypes.c_char_p * len(slots))(*slots), None,
            )

    def check(self):
        """Waits for the device, and raises `CheckFailed` if a launch since the last call failed."""
        try:
            torch.cuda.synchronize(self.device)
        finally:
            # A trap makes that fail, and the record says why.
            if self.record:
                self._raise_record(self.needs["failure"])

    def _raise_record(self, failure):
        record = ctypes.string_at(self.record, failure["record_bytes"])
        published, site, *position = struct.unpack_from("<8I", record)
        if not published:
            return
        if not failure["traps"]:
            ctypes.memset(self.record, 0, len(record))
            self._write(failure["claim_symbol"], bytes(4))

        def show(part):
            if isinstance(part, str):
                return part
            return str(struct.unpack_from("<" + CODES[part["type"]], record, 32 + 8 * part["value"])[0])

        check = failure["checks"][site]
        message = "".join(map(show, check["message"]))
        raise CheckFailed(f"{check['location']}: {message} (block {position[:3]}, thread {position[3:]})")

    def _write(self, symbol, value):
        address = c_uint64()
        with torch.cuda.device(self.device):
            call("cuModuleGetGlobal_v2", byref(address), None, self.module, symbol.encode())
            call("cuMemcpyHtoD_v2", address, value, c_size_t(len(value)))
            torch.cuda.synchronize()

    def _encode(self, parameter, sizes, argument):
        """The bytes of each slot."""
        kind = parameter["kind"]
        if kind == "option":
            if argument is None:
                return [bytes(size) for size in sizes]
            return [b"\x01", *self._encode(parameter["some"], sizes[1:], argument)]
        element = "bool" if kind == "bool" else parameter["element"]["type"]
        if kind in ("value", "bool") and element in CODES:
            return [struct.pack("<" + CODES[element], argument)]

        is_tiled_map = kind == "tensor_map" and parameter["mode"] == "tiled"
        is_known = (kind in ("slice", "view") or is_tiled_map) and element in TYPES
        require(is_known, f"this host cannot pass a {kind} of {element}")
        dtype = TYPES[element][0]
        require(argument.dtype == dtype, f"it must hold {dtype}, not {argument.dtype}")
        require(argument.device == self.device, f"it must be on {self.device}, not {argument.device}")
        if kind == "slice":
            require(argument.is_contiguous(), "it must be contiguous")
            return words(argument.data_ptr(), argument.numel())
        require(argument.dim() == parameter["rank"], f"it must have {parameter['rank']} dimensions")
        if is_tiled_map:
            return [tensor_map(argument, parameter)]
        if argument.numel() == 0:
            return words(0, *argument.shape, *[0] * argument.dim())
        strides = aligned_strides(argument, parameter["row_align"])
        return words(argument.data_ptr(), *argument.shape, *strides)
