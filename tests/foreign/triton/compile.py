"""Compiles kernels with no GPU: compile.py FILE.py CAPABILITY OUTPUT KERNEL."""

import json
import runpy
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def signature(**arguments):
    """Gives each argument's type, or a constant's value. `:16` promises a multiple of 16."""

    def mark(kernel):
        kernel.arguments = arguments
        return kernel

    return mark


def compile_for(kernel, capability):
    types, constants, hints = {}, {}, {}
    for index, name in enumerate(kernel.arg_names):
        given = kernel.arguments[name]
        if not isinstance(given, str):
            types[name], constants[name] = "constexpr", given
            continue
        types[name] = given.removesuffix(":16")
        if given.startswith("*") or given.endswith(":16"):
            hints[(index,)] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, types, constants, hints)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32))


if __name__ == "__main__":
    file, capability, output, name = sys.argv[1:]
    compiled = compile_for(runpy.run_path(file)[name], int(capability))
    facts = compiled.metadata
    launch = {
        "threads": 32 * facts.num_warps,
        "shared": facts.shared,
        "scratch": facts.global_scratch_size,
    }
    Path(output).write_text(f"// {json.dumps(launch)}\n{compiled.asm['ptx']}")
