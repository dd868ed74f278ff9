"""Builds libtilewise, which holds every kernel and driver, and the extensions on top of it.

CC, CFLAGS and LDFLAGS are honoured, but the flags below follow CFLAGS, since speed and bits depend
on them. TILEWISE_BUILD_FLAGS comes last of all. TILEWISE_BUILD_TARGETS=avx2 builds only the targets
it lists, which is quicker while tuning a kernel. TILEWISE_BUILD_PLATFORM asks for a cross build,
which toolchain/cross.py describes.
"""

import filecmp
import hashlib
import os
import re
import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

sys.path.insert(0, ".")
from toolchain import c_api, functions, planners
from toolchain.compiler import find_compiler, running_python
from toolchain.cross import PLATFORMS, requested_cross
from toolchain.linkers import LINKERS
from toolchain.steps import Step, read, run_steps, write_if_changed

# The folders of ext/ that have kernels, in the order of tilewise.h.
FAMILIES = ["gemm", "roi", "elementwise", "rows", "maps", "conv"]

CROSS = requested_cross()

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
if CROSS:  # only zig does not infer it
    AVX2.append("-mpopcnt")
TARGETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
        "avx2": AVX2,
        "portable": [],
    },
    "aarch64": {"neon": [], "portable": []},
}
# The instructions for bytes that a target may find, beyond its own. ext/simd/bytes.h has them.
BYTE_EXTENSIONS = {"avx512": ["vnni", "amx"], "avx2": ["vnni"], "neon": ["dot"], "portable": []}
QUIET_CLANG = ["-Wno-unused-command-line-argument", "-Wno-unused-but-set-variable"]
SYSTEM_FLAGS = {"linux": [], "macos": QUIET_CLANG, "windows": [*QUIET_CLANG, "-DMS_WIN64"]}

EXT = Path("ext")
GENERATED = Path("build/generated")
VERSION: str = runpy.run_path("pkg/tilewise/_version.py")["VERSION"]

CYTHON_FLAGS = [
    *("-X", "language_level=3,boundscheck=False,wraparound=False,cdivision=True"),
    *("-X", "freethreading_compatible=True", f"-I{GENERATED}", "-Iext", "-Ipkg", "-M"),
]
# The compiler may neither fuse nor reorder arithmetic: the bits are the source's to decide.
COMPILE_FLAGS = [
    *("-std=gnu11", "-fPIC", "-DNDEBUG", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"),
    *("-fno-strict-aliasing", "-fno-semantic-interposition", "-Wall", "-Wno-psabi"),
    *("-Wno-unused-function", "-Werror=implicit-function-declaration", "-Iext", f"-I{GENERATED}"),
]
# With functions aligned, a change to one kernel cannot move another's loops across cache lines.
LIBRARY_FLAGS = [
    *("-O3", "-falign-functions=64", "-ffunction-sections", "-fdata-sections"),
    *("-Wno-unused-variable", "-DTW_BUILDING_LIBRARY"),
]
if CROSS:  # zig would hand -O3 on to clang as -O2
    LIBRARY_FLAGS += ["-Xclang", "-O3"]
NUMPY_FLAGS = [
    *("-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION", "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION"),
]
PLANNER_FLAGS = ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]


def header_template() -> str:
    parts = "\n".join(read(EXT / family / "capi.h.in") for family in FAMILIES)
    frame = read(EXT / "capi/tilewise.h.in")
    return frame.replace("$families\n", parts).replace("$functions\n", functions.declarations())


def generated_files() -> dict[str, str]:
    template = header_template()
    listed = " ".join(f"X({family}, argument)" for family in FAMILIES)
    files = functions.generated_files() | {
        "families.h": f"#define FOR_EACH_FAMILY(X, argument) {listed}\n",
        "tilewise.h": c_api.header(template),
        "tilewise_c.pxd": c_api.pxd(c_api.header(template)),
        "untyped.h": c_api.untyped_header(template),
        "typed.c": c_api.typed_functions(template),
    }
    for planner in sorted(Path("pkg/tilewise/_tiling").glob("[!_]*.py")):
        files |= planners.translate(planner)
    return files


FILES = generated_files()
BINDINGS = {f"tilewise._native.{pyx.parent.name}": pyx for pyx in sorted(EXT.glob("*/binding.pyx"))}
EXTENSIONS = BINDINGS | {
    path.removesuffix(".pyx").replace("/", "."): GENERATED / path
    for path in FILES
    if path.endswith(".pyx")
}
DRIVERS = sorted({*EXT.glob("*/*.pyx")} - {*BINDINGS.values()})
GLUE = [*sorted(EXT.glob("*/*.c")), *(GENERATED / path for path in FILES if path.endswith(".c"))]


def unit_name(source: Path) -> str:
    return "_".join([*source.parent.parts[1:], source.stem])


def cythonize(source: Path, module: str = "") -> Step:
    """With no `module`, for the library."""
    output = Path("build", "cython", f"{unit_name(source)}.c")
    arguments: list[str | Path] = [*CYTHON_FLAGS, "--module-name", module or output.stem, source]
    packages = sorted(EXT.glob("*/__init__.pxd"))  # Cython's own list may leave these out
    if module:
        command: list[str | Path] = [sys.executable, "-m", "cython", *arguments, "-o", output]
        return Step(command, output, inputs=packages)
    tool = Path("toolchain/standalone.py")
    return Step([sys.executable, tool, output, *arguments], output, inputs=[tool, *packages])


def exported_names() -> list[str]:
    """The header's functions, and those through which the bindings reach the library."""
    public = re.findall(r"\b(tw_\w+)\(", c_api.COMMENT.sub("", FILES["tilewise.h"]))
    private = re.findall(r"\b(tw_private_\w+)\(", "".join(map(read, DRIVERS + GLUE)))
    return sorted({*public, *private})


class Build:
    """The steps for one compiler and its flags, which have a folder to themselves."""

    def __init__(self) -> None:
        self.compiler = CROSS.compiler() if CROSS else find_compiler()
        self.python = CROSS.python() if CROSS else running_python()
        platform = f"{self.compiler.system}-{self.compiler.architecture}"
        if platform not in PLATFORMS:
            sys.exit(f"tilewise builds for {', '.join(PLATFORMS)}, not for {platform}")
        digest = hashlib.sha256(repr(self.compiler).encode()).hexdigest()[:8]
        self.folder = Path("build", f"{self.compiler.architecture}-{digest}")
        self.targets = TARGETS[self.compiler.architecture]
        if wanted := os.environ.get("TILEWISE_BUILD_TARGETS"):
            if not self.targets.keys() >= {*wanted.split(",")}:
                sys.exit(f"TILEWISE_BUILD_TARGETS may list {','.join(self.targets)}, got {wanted}")
            self.targets = {name: self.targets[name] for name in wanted.split(",")}
        for path, text in FILES.items():
            write_if_changed(GENERATED / path, text)
        linker = LINKERS[self.compiler.system]
        self.linker = linker(self.compiler, self.folder, self.compile_library(), exported_names())

    def compile(self, source: Path | Step, flags: list[str], name: str = "") -> Step:
        path, after = (source.output, [source]) if isinstance(source, Step) else (source, [])
        output = self.folder / f"{name or unit_name(path)}.o"
        command = [*self.compiler.command, *self.compiler.compile_flags, *COMPILE_FLAGS, *flags]
        command += [*SYSTEM_FLAGS[self.compiler.system], *self.compiler.final_flags]
        command += ["-MMD", "-MF", f"{output}.dep"]
        return Step([*command, "-c", path, "-o", output], output, after)

    def compile_kernels(self, family: str) -> Iterator[Step]:
        translated = cythonize(EXT / family / "kernels/table.pyx")
        for target, target_flags in self.targets.items():
            for real_bytes in (4, 8):
                name = f"{family}_{target}_{real_bytes}"
                variant = [f'-DTW_SIMD_HEADER="{target}.h"', f"-DTW_REAL_BYTES={real_bytes}"]
                flags = [*LIBRARY_FLAGS, *target_flags, *variant, f"-Dkernel_table={name}"]
                yield self.compile(translated, flags, name)

    def compile_byte_kernels(self) -> Iterator[Step]:
        translated = cythonize(EXT / "gemm/kernels/quantized/table.pyx")
        for target, target_flags in self.targets.items():
            for instructions in ("plain", *BYTE_EXTENSIONS[target]):
                name = f"bytes_{target}_{instructions}"
                variant = [f'-DTW_SIMD_HEADER="{target}.h"', "-DTW_REAL_BYTES=4"]
                variant += [f"-DTW_BYTES_{instructions}", f"-Dkernel_table={name}"]
                yield self.compile(translated, [*LIBRARY_FLAGS, *target_flags, *variant], name)

    def compile_library(self) -> list[Step]:
        glue = [*GLUE, EXT / "os/gomp/bridge.c"] if self.compiler.bundled_openmp else GLUE
        flags = [*LIBRARY_FLAGS, f'-DTW_VERSION="{VERSION}"']
        built = [f"-DTW_BUILT_{target}" for target in self.targets]
        return [
            *(step for family in FAMILIES for step in self.compile_kernels(family)),
            *self.compile_byte_kernels(),
            *(self.compile(cythonize(source), flags) for source in DRIVERS),
            *(self.compile(source, flags + built) for source in glue),
        ]

    def c_libraries(self) -> list[Step]:
        blas = self.compile(EXT / "capi/blas/blas.c", ["-O2"])
        return [self.linker.library, *self.linker.link_companions(blas)]

    def extension(self, module: str) -> Step:
        flags = ["-O2", "-Wno-unused-const-variable", "-isystem", str(self.python.headers)]
        flags += ["-isystem", str(self.python.numpy_headers), *NUMPY_FLAGS]
        if self.python.is_free_threaded:  # Windows has one pyconfig.h for both kinds of Python
            flags.append("-DPy_GIL_DISABLED=1")
        if module not in BINDINGS:
            flags += PLANNER_FLAGS
        code = self.compile(cythonize(EXTENSIONS[module], module), flags)
        return self.linker.link_extension(module, code, self.python, module in BINDINGS)

    def install_c_libraries(self, libraries: list[Step], folder: Path, include: Path) -> None:
        files = {library.output.name: library.output for library in libraries}
        for name, path in (files | self.linker.other_files()).items():
            install(path, Path(os.path.normpath(folder / name)))
        install(GENERATED / "tilewise.h", include / "tilewise.h")
        rpath = "" if self.compiler.system == "windows" else "-Wl,-rpath,${libdir} "
        templates = EXT / "capi/package"
        for template in filter(Path.is_file, templates.rglob("*")):
            filled = read(template).replace("@VERSION@", VERSION).replace("@RPATH@", rpath)
            write_if_changed(folder / template.relative_to(templates), filled)


def install(source: Path, destination: Path) -> None:
    if destination.exists() and filecmp.cmp(source, destination, shallow=False):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)  # a running process may have the old file mapped
    shutil.copy(source, destination)


class BuildExtensions(build_ext):
    def run(self) -> None:
        build = Build()
        libraries = build.c_libraries()
        modules = {name: build.extension(name) for name in EXTENSIONS}
        run_steps([*libraries, *modules.values()])
        package = Path(self.get_ext_fullpath("tilewise._native.runtime")).parent.parent
        build.install_c_libraries(libraries, package / "lib", package / "include")
        write_if_changed(package / "__init__.pxd", FILES["tilewise_c.pxd"])
        for name, module in modules.items():
            path = name.replace(".", "/") + build.python.extension_suffix
            install(module.output, package.parent / path)


class BuildLibrary(build_ext):
    description = "build only the C library, into --build-lib; CC may be a cross-compiler"

    def run(self) -> None:
        build = Build()
        libraries = build.c_libraries()
        run_steps(libraries)
        build.install_c_libraries(libraries, Path(self.build_lib), Path(self.build_lib, "include"))


class BuildWheel(bdist_wheel):
    def run(self) -> None:
        # Staged afresh, so that no file from another platform's wheel ends up in this one.
        with tempfile.TemporaryDirectory() as folder:
            self.distribution.get_command_obj("build").build_lib = f"{folder}/lib"
            self.bdist_dir = f"{folder}/wheel"
            super().run()

    def get_tag(self) -> tuple[str, str, str]:
        if CROSS:
            return CROSS.wheel_tag()
        python, abi, tag = super().get_tag()
        if sys.platform == "darwin":  # Python's own tag may claim both architectures
            tag = PLATFORMS[f"macos-{find_compiler().architecture}"].wheel
        return python, abi, tag


setup(
    ext_modules=[Extension(name, []) for name in EXTENSIONS],
    cmdclass={
        "build_ext": BuildExtensions,
        "build_library": BuildLibrary,
        "bdist_wheel": BuildWheel,
    },
)
