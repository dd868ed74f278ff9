"""Builds libtilewise, which holds every kernel and driver, and the extensions on top of it.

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

sys.path.insert(0, ".")
from toolchain import c_api, functions, planners
from toolchain.compiler import find_compiler
from toolchain.steps import Step, run_steps, write_if_changed

# The folders of ext/ that have kernels, in the order of tilewise.h.
FAMILIES = ["gemm", "roi", "elementwise", "rows"]

AVX2 = ["-mavx2", "-mfma", "-mf16c"]
TARGETS: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx512": [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
        "avx2": AVX2,
        "portable": [],
    },
    "aarch64": {"neon": [], "portable": []},
}

EXT = Path("ext")
GENERATED = Path("build/generated")
# A linker looks for LIBRARY, and a program that it has linked looks for SONAME. A wheel can hold no
# symbolic link, so the file named SONAME is an empty library that needs the real one.
LIBRARY = "libtilewise.so"
SONAME = "libtilewise.so.1"
BLAS = "libtilewise_blas.so"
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
EXTENSION_FLAGS = [
    *("-O2", "-Wno-unused-const-variable"),
    *("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include()),
    *("-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION", "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION"),
]
PLANNER_FLAGS = [*EXTENSION_FLAGS, "-DCYTHON_INLINE=inline __attribute__((always_inline))"]


def header_template() -> str:
    parts = "\n".join((EXT / family / "capi.h.in").read_text() for family in FAMILIES)
    frame = (EXT / "capi/tilewise.h.in").read_text()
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
    if module:
        return Step([sys.executable, "-m", "cython", *arguments, "-o", output], output)
    tool = Path("toolchain/standalone.py")
    return Step([sys.executable, tool, output, *arguments], output, inputs=[tool])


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
            if not self.targets.keys() >= {*wanted.split(",")}:
                sys.exit(f"TILEWISE_BUILD_TARGETS may list {','.join(self.targets)}, got {wanted}")
            self.targets = {name: self.targets[name] for name in wanted.split(",")}
        for path, text in FILES.items():
            write_if_changed(GENERATED / path, text)
        self.library = self.link_library()
        # Whatever links to this needs the library by its file's name, and not by its SONAME.
        write_if_changed(GENERATED / "empty.c", "")
        self.nothing = self.compile(GENERATED / "empty.c", [])
        self.file_name = self.link("file_name.so", [self.nothing], [f"-Wl,-soname,{LIBRARY}"])

    def compile(self, source: Path | Step, flags: list[str], name: str = "") -> Step:
        path, after = (source.output, [source]) if isinstance(source, Step) else (source, [])
        output = self.folder / f"{name or unit_name(path)}.o"
        command = [*self.compiler.command, *self.compiler.compile_flags, *COMPILE_FLAGS, *flags]
        command += [*self.compiler.final_flags, "-MMD", "-MF", f"{output}.dep"]
        return Step([*command, "-c", path, "-o", output], output, after)

    def link(self, name: str, parts: list[Step], flags: list[str], *inputs: Path) -> Step:
        output = self.folder / name
        command = [*self.compiler.command, "-shared", "-Wl,--no-as-needed"]
        command += [str(part.output) for part in parts]
        command += ["-o", str(output), "-Wl,--as-needed", *flags, *self.compiler.link_flags]
        return Step(command, output, parts, inputs)

    def compile_kernels(self, family: str) -> Iterator[Step]:
        translated = cythonize(EXT / family / "kernels/table.pyx")
        for target, target_flags in self.targets.items():
            for real_bytes in (4, 8):
                name = f"{family}_{target}_{real_bytes}"
                variant = [f'-DTW_SIMD_HEADER="{target}.h"', f"-DTW_REAL_BYTES={real_bytes}"]
                flags = [*LIBRARY_FLAGS, *target_flags, *variant, f"-Dkernel_table={name}"]
                yield self.compile(translated, flags, name)

    def link_library(self) -> Step:
        flags = [*LIBRARY_FLAGS, f'-DTW_VERSION="{VERSION}"']
        built = [f"-DTW_BUILT_{target}" for target in self.targets]
        objects = [
            *(step for family in FAMILIES for step in self.compile_kernels(family)),
            *(self.compile(cythonize(source), flags) for source in DRIVERS),
            *(self.compile(source, flags + built) for source in GLUE),
        ]
        exports = EXT / "capi/tilewise.map"
        flags = [f"-Wl,-soname,{SONAME},--version-script,{exports},--gc-sections,-z,defs"]
        flags.append("-Wl,-z,nodelete")  # sleeping workers would outlive a dlclose
        return self.link(LIBRARY, objects, [*flags, "-pthread", "-ldl", "-lm"], exports)

    def link_forwarder(self) -> Step:
        return self.link(SONAME, [self.nothing, self.file_name], ["-Wl,-rpath,$ORIGIN"])

    def link_blas(self) -> Step:
        parts = [self.compile(EXT / "capi/blas/blas.c", ["-O2"]), self.library]
        return self.link(BLAS, parts, [f"-Wl,-soname,{BLAS},-rpath,$ORIGIN"])

    def c_libraries(self) -> list[Step]:
        return [self.library, self.link_forwarder(), self.link_blas()]

    def link_extension(self, module: str) -> Step:
        translated = cythonize(EXTENSIONS[module], module)
        if module not in BINDINGS:
            return self.link(f"{module}.so", [self.compile(translated, PLANNER_FLAGS)], [])
        parts = [self.compile(translated, EXTENSION_FLAGS), self.file_name]
        return self.link(f"{module}.so", parts, ["-Wl,-rpath,$ORIGIN/../lib"])


def install(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)  # a running process may have the old file mapped
    shutil.copy(source, destination)


def install_c_library(libraries: list[Step], folder: Path, include: Path) -> None:
    for library in libraries:
        install(library.output, folder / library.output.name)
    install(GENERATED / "tilewise.h", include / "tilewise.h")
    templates = EXT / "capi/package"
    for template in filter(Path.is_file, templates.rglob("*")):
        filled = template.read_text().replace("@VERSION@", VERSION)
        write_if_changed(folder / template.relative_to(templates), filled)


class BuildExtensions(build_ext):
    def run(self) -> None:
        build = NativeBuild()
        libraries = build.c_libraries()
        modules = {name: build.link_extension(name) for name in EXTENSIONS}
        run_steps([*libraries, *modules.values()])
        package = Path(self.get_ext_fullpath("tilewise._native.runtime")).parent.parent
        install_c_library(libraries, package / "lib", package / "include")
        write_if_changed(package / "__init__.pxd", FILES["tilewise_c.pxd"])
        for name, module in modules.items():
            install(module.output, Path(self.get_ext_fullpath(name)))


class BuildLibrary(build_ext):
    description = "build only the C library, into --build-lib; CC may be a cross-compiler"

    def run(self) -> None:
        libraries = NativeBuild().c_libraries()
        run_steps(libraries)
        install_c_library(libraries, Path(self.build_lib), Path(self.build_lib, "include"))


setup(
    ext_modules=[Extension(name, []) for name in EXTENSIONS],
    cmdclass={"build_ext": BuildExtensions, "build_library": BuildLibrary},
)
