"""Builds one kernel module for each instruction set, from one source.

Environment variables:

FASTKMEANS_OPENMP   1 requires OpenMP and 0 leaves it out. By default it is used if the compiler has it.
FASTKMEANS_BUILD    The instruction sets to build, such as "baseline,avx2". By default, all.
FASTKMEANS_FLAGS    More compiler and linker flags for the kernels. They come last, so they win.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt"]
INSTRUCTION_SETS = {"baseline": ["-DVECTOR_BYTES=16"]}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-DVECTOR_BYTES=32", *AVX2]
    INSTRUCTION_SETS["avx512"] = [
        "-DVECTOR_BYTES=64", *AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mavx512vnni",
    ]  # fmt: skip

COMMON_FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-ffp-contract=off",  # exact sums and ties need each operation rounded as written
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fno-wrapv",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
    "-Wno-psabi",
    "-Wno-unused-function",
]
EXTRA_FLAGS = shlex.split(os.environ.get("FASTKMEANS_FLAGS", ""))

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}

# Flags for the compiler and for the linker, in the order that they are tried.
OPENMP_FLAGS = {
    "darwin": [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])],
    "win32": [(["-fopenmp"], ["libomp.lib"])],
}.get(sys.platform, [(["-fopenmp"], ["-fopenmp"])])
OPENMP_PROGRAM = "#include <omp.h>\nint main() { return omp_get_max_threads() < _OPENMP; }\n"


class BuildKernels(build_ext):
    """Fits the flags to the compiler at hand."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.force = self.force or not self.inplace  # what an earlier build left may have had other flags

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.use_clang_cl()
        compile_flags, link_flags = self.openmp_flags()
        for extension in self.extensions:
            if extension.extra_compile_args:
                extension.extra_compile_args = self.spelled(extension.extra_compile_args + compile_flags)
                extension.extra_link_args = link_flags + EXTRA_FLAGS
        super().build_extensions()

    def use_clang_cl(self) -> None:
        """Microsoft's compiler has no vector extensions, so LLVM's stands in for it."""
        clang_cl = shutil.which("clang-cl")
        if clang_cl is None:
            raise PlatformError("fastkmeans needs clang-cl on Windows; install LLVM and put it on PATH")
        self.compiler.initialize()
        self.compiler.cc = clang_cl
        self.compiler.add_library_dir(str(Path(clang_cl).parent.parent / "lib"))
        # The processor probe calls into LLVM's own runtime library.
        query = [clang_cl, "/clang:--rtlib=compiler-rt", "/clang:-print-libgcc-file-name"]
        self.compiler.add_link_object(subprocess.check_output(query, text=True).strip())

    def spelled(self, flags: list[str]) -> list[str]:
        return [f"/clang:{flag}" for flag in flags] if self.compiler.compiler_type == "msvc" else flags

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        wanted = os.environ.get("FASTKMEANS_OPENMP")
        if wanted == "0":
            return [], []
        for compile_flags, link_flags in OPENMP_FLAGS:
            if self.builds(OPENMP_PROGRAM, self.spelled(compile_flags), link_flags):
                return compile_flags, link_flags
        if wanted == "1":
            raise PlatformError("FASTKMEANS_OPENMP=1, but this compiler has no OpenMP; install libomp")
        self.warn("this compiler has no OpenMP, so fastkmeans will run on one thread")
        return [], []

    def builds(self, program: str, compile_flags: list[str], link_flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_shared_object(
                    objects, "probe", folder, extra_postargs=link_flags, target_lang="c++"
                )
            except CompileError, LinkError:
                return False
        return True


def kernel_module(name: str) -> Extension:
    if name not in INSTRUCTION_SETS:
        raise PlatformError(f"FASTKMEANS_BUILD names {name!r}; choose from {', '.join(INSTRUCTION_SETS)}")
    return Extension(
        f"fastkmeans._core.kernels_{name}",
        [f"fastkmeans/_core/kernels_{name}.pyx"],
        depends=sorted(glob("fastkmeans/_core/**/*.pxi", recursive=True) + glob("fastkmeans/_core/*.h")),
        include_dirs=["fastkmeans/_core"],
        language="c++",
        extra_compile_args=[*COMMON_FLAGS, *INSTRUCTION_SETS[name], *EXTRA_FLAGS],
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    names = (os.environ.get("FASTKMEANS_BUILD") or ",".join(INSTRUCTION_SETS)).split(",")
    probe = Extension("fastkmeans._core.cpu", ["fastkmeans/_core/cpu.pyx"], language="c++")
    setup(
        ext_modules=cythonize(
            [*map(kernel_module, names), probe],
            compiler_directives=DIRECTIVES,
            nthreads=len(names) if len(names) > 1 else 0,
        ),
        cmdclass={"build_ext": BuildKernels},
        options={"build_ext": {"parallel": len(names) + 1}},
    )
