"""Compiles with CUDA 12's NVRTC, which still has Volta: nvrtc.py TOOLS FILE.cu OUTPUT [OPTION]..."""

import ctypes
import sys
from pathlib import Path

tools, file, output, *options = sys.argv[1:]
libraries = Path(tools, "nvidia/cuda_nvrtc/lib")
# NVRTC opens its built-ins by name alone, so they must be loaded already.
ctypes.CDLL(str(libraries / "libnvrtc-builtins.so.12.4"))
nvrtc = ctypes.CDLL(str(libraries / "libnvrtc.so.12"))
program = ctypes.c_void_p()


def fetch(what):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    return text.raw


options += ["-lineinfo", "-std=c++17", f"-I{tools}/nvidia/cuda_runtime/include"]
options = (ctypes.c_char_p * len(options))(*map(str.encode, options))
nvrtc.nvrtcCreateProgram(ctypes.byref(program), Path(file).read_bytes(), file.encode(), 0, None, None)
if nvrtc.nvrtcCompileProgram(program, len(options), options):
    sys.exit(fetch("ProgramLog").decode())
# The zero at its end stays, as in the files that programs save.
Path(output).write_bytes(fetch("PTX"))
