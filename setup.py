"""Builds libtilewise, which holds every kernel, planner and driver, and the bindings on top of it.

CC, CFLAGS and LDFLAGS are honoured, but the flags below follow CFLAGS, since speed and bits depend
on them. TILEWISE_BUILD_FLAGS comes last of all. TILEWISE_BUILD_TARGETS=avx2 builds only the targets
it lists, which is quicker while tuning a kernel.
"""

import hashlib
import os
import runpy
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, "ext")
from toolchain import Step, find_compiler, run_steps

EXT = Path("ext")
SONAME = "libtilewise.so.1"
BLAS = "libtilewise_blas.so"
VERSION: str = runpy.run_path("pkg/tilewise/_version.py")["VERSION"]

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
TARGETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
        "avx2": AVX2,
        "portable": [],
    },
    "aarch64": {"neon": [], "portable": []},
}

CYTHON_DIRECTIVES = "language_level=3,boundscheck=False,wraparound=False,cdivision=True"

# The compiler may neither fuse nor reorder arithmetic: the bits are the source's to decide.
COMPILE_FLAGS = [
    *("-std=gnu11", "-fPIC", "-DNDEBUG", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"),
    *("-fno-strict-aliasing", "-fno-semantic-interposition", "-Wall", "-Wno-psabi"),
    *("-Wno-unused-function", "-Werror=implicit-function-declaration"),
    *("-Iext", "-Ipkg/tilewise/include", "-isystem", sysconfig.get_path("include")),
]
# With a static init function the compiler drops Cython's module machinery, and libpython with it.
LIBRARY_FLAGS = [
    *("-O3", "-ffunction-sections", "-fdata-sections", "-Wno-unused-variable"),
    "-DPyMODINIT_FUNC=static PyObject *",
]
# Kernels specialise by calling `cdef inline` functions with constant arguments.
KERNEL_FLAGS = ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
BINDING_FLAGS = [
    *("-O2", "-isystem", numpy.get_include()),
    *("-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION", "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION"),
]

KERNELS = sorted(EXT.glob("*/kernels.pyx"))
BINDINGS = sorted(EXT.glob("*/binding.pyx"))
DRIVERS = sorted({*EXT.glob("*/*.pyx")} - {*KERNELS, *BINDINGS})
GLUE = sorted([*EXT.glob("runtime/*.c"), *EXT.glob("capi/*.c")])


def unit_name(source: Path) -> str:
    return f"{source.parent.name}_{source.stem}"


def generated_c(source: Path) -> Path:
    return Path("build", "cython", f"{unit_name(source)}.c")


def cythonize(source: Path) -> Step:
    module = f"tilewise._native.{source.parent.name}" if source in BINDINGS else unit_name(source)
    output = generated_c(source)
    command = [sys.executable, "-m", "cython", "-X", CYTHON_DIRECTIVES, "-Iext", "-Ipkg", "-M"]
    return Step([*command, "--module-name", module, source, "-o", output], output)


class NativeBuild:
    """The steps for one compiler and its flags, which have a folder to themselves."""

    def __init__(self) -> None:
        self.compiler = find_compiler()
        if self.compiler.architecture not in TARGETS:
            sys.exit(f"tilewise builds for {' and '.join(TARGETS)} only")
        digest = hashlib.sha256(repr(self.compiler).encode()).hexdigest()[:8]
        self.folder = Path("build", f"{self.compiler.architecture}-{digest}")
        self.targets = TARGETS[self.compiler.architecture]
        if wanted := os.environ.get("TILEWISE_BUILD_TARGETS"):
            self.targets = {name: self.targets[name] for name in wanted.split(",")}

    def compile(self, source: Path, name: str, flags: list[str]) -> Step:
        output = self.folder / f"{name}.o"
        command = [*self.compiler.command, *self.compiler.compile_flags, *COMPILE_FLAGS, *flags]
        command += self.compiler.final_flags
        return Step([*command, "-MMD", "-MF", f"{output}.dep", "-c", source, "-o", output], output)

    def link(self, name: str, inputs: list[Path], flags: list[str]) -> Step:
        output = self.folder / name
        command = [*self.compiler.command, "-shared", *map(str, inputs), "-o", str(output)]
        return Step([*command, *flags, *self.compiler.link_flags], output, inputs)

    def compile_kernels(self, source: Path) -> Iterator[Step]:
        for target, target_flags in self.targets.items():
            for real_bytes in (4, 8):
                name = f"{source.parent.name}_{target}_{real_bytes}"
                variant = [
                    f'-DTW_SIMD_HEADER="{target}.h"',
                    f"-DTW_REAL_BYTES={real_bytes}",
                    f"-Dkernel_table={name}",
                    f"-D__pyx_module_is_main_{unit_name(source)}={name}_is_main",
                ]
                flags = LIBRARY_FLAGS + KERNEL_FLAGS + target_flags + variant
                yield self.compile(generated_c(source), name, flags)

    def build_library(self) -> Path:
        run_steps(map(cythonize, KERNELS + DRIVERS))
        flags = [*LIBRARY_FLAGS, f'-DTW_VERSION="{VERSION}"']
        built = [f"-DTW_BUILT_{target}" for target in self.targets]
        objects = [
            *(step for source in KERNELS for step in self.compile_kernels(source)),
            *(self.compile(generated_c(pyx), unit_name(pyx), flags) for pyx in DRIVERS),
            *(self.compile(source, unit_name(source), flags + built) for source in GLUE),
        ]
        run_steps(objects)
        flags = [
            f"-Wl,-soname,{SONAME},--version-script,ext/capi/tilewise.map",
            *("-Wl,--gc-sections,-z,defs,--as-needed", "-pthread", "-ldl", "-lm"),
        ]
        library = self.link(SONAME, [step.output for step in objects], flags)
        library.run()
        return library.output

    def build_blas(self, library: Path) -> Path:
        compiled = self.compile(EXT / "capi/blas/blas.c", "blas", ["-O2"])
        compiled.run()
        flags = [f"-Wl,-soname,{BLAS},--as-needed,-rpath,$ORIGIN"]
        blas = self.link(BLAS, [compiled.output, library], flags)
        blas.run()
        return blas.output

    def build_bindings(self, library: Path) -> dict[str, Path]:
        run_steps(map(cythonize, BINDINGS))
        objects = [
            self.compile(generated_c(pyx), unit_name(pyx), BINDING_FLAGS) for pyx in BINDINGS
        ]
        run_steps(objects)
        flags = ["-Wl,--as-needed,-rpath,$ORIGIN/../lib"]
        modules = {
            pyx.parent.name: self.link(f"{unit_name(pyx)}.so", [step.output, library], flags)
            for pyx, step in zip(BINDINGS, objects, strict=True)
        }
        run_steps(modules.values())
        return {name: step.output for name, step in modules.items()}


def install(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)  # a running process may have the old file mapped
    shutil.copy(source, destination)


def install_c_library(build: NativeBuild, folder: Path) -> Path:
    library = build.build_library()
    install(library, folder / SONAME)
    install(library, folder / "libtilewise.so")  # a copy, since wheels hold no links
    install(build.build_blas(library), folder / BLAS)
    templates = EXT / "capi/package"
    for template in filter(Path.is_file, templates.rglob("*")):
        filled = folder / template.relative_to(templates)
        filled.parent.mkdir(parents=True, exist_ok=True)
        filled.write_text(template.read_text().replace("@VERSION@", VERSION))
    return library


class BuildExtensions(build_ext):
    def run(self) -> None:
        build = NativeBuild()
        modules = Path(self.get_ext_fullpath("tilewise._native.runtime")).parent
        library = install_c_library(build, modules.parent / "lib")
        for name, module in build.build_bindings(library).items():
            install(module, Path(self.get_ext_fullpath(f"tilewise._native.{name}")))


class BuildLibrary(build_ext):
    description = "build only the C library, into --build-lib; CC may be a cross-compiler"

    def run(self) -> None:
        install_c_library(NativeBuild(), Path(self.build_lib))


setup(
    ext_modules=[Extension(f"tilewise._native.{pyx.parent.name}", []) for pyx in BINDINGS],
    cmdclass={"build_ext": BuildExtensions, "build_library": BuildLibrary},
)
