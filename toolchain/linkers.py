"""How each system's shared libraries are named and linked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from toolchain.compiler import Compiler, Python
from toolchain.steps import Step, write_if_changed


class Linker(ABC):
    """Links the library from its objects, and then whatever needs the library."""

    LIBRARY: ClassVar[str]
    BLAS: ClassVar[str]
    FIRST_FLAGS: ClassVar[Sequence[str]] = ("-shared",)

    def __init__(
        self, compiler: Compiler, folder: Path, objects: list[Step], exports: list[str]
    ) -> None:
        self.compiler, self.folder = compiler, folder
        self.library = self.link_library(objects, exports)

    def link(self, name: str, parts: list[Step], flags: Sequence[str | Path]) -> Step:
        """A `Path` among the flags is a file that the linker reads."""
        output = self.folder / name
        command: list[str | Path] = [*self.compiler.command, *self.FIRST_FLAGS]
        command += [*(part.output for part in parts), "-o", output]
        command += [*flags, *self.compiler.link_flags]
        return Step(command, output, parts, [flag for flag in flags if isinstance(flag, Path)])

    def written(self, name: str, *lines: str) -> Path:
        write_if_changed(self.folder / name, "".join(f"{line}\n" for line in lines))
        return self.folder / name

    @abstractmethod
    def link_library(self, objects: list[Step], exports: list[str]) -> Step: ...

    @abstractmethod
    def link_companions(self, blas: Step) -> list[Step]:
        """The BLAS library, from its object, and whatever else lies beside the library."""

    @abstractmethod
    def link_extension(self, name: str, code: Step, python: Python, is_binding: bool) -> Step:
        """A binding needs the library, and a planner does not."""

    def other_files(self) -> dict[str, Path]:
        """What else is installed, by its path from the library's folder."""
        return {}


class Linux(Linker):
    LIBRARY, BLAS = "libtilewise.so", "libtilewise_blas.so"
    FIRST_FLAGS = "-shared", "-Wl,--no-as-needed"
    # A linker looks for LIBRARY, and a program that it has linked looks for SONAME. A wheel can
    # hold no symbolic link, so the file named SONAME is an empty library that needs the real one.
    SONAME = "libtilewise.so.1"
    # Where auditwheel would put libgomp. Unlike auditwheel we keep its name, so that a process
    # loads one copy for us and PyTorch, and we can use the threads that PyTorch keeps spinning.
    BUNDLE = "../../tilewise.libs"

    def link_library(self, objects: list[Step], exports: list[str]) -> Step:
        names = (f"{name};" for name in exports)
        script = self.written("exports.map", "{ global:", *names, "local: *; };")
        flags: list[str | Path] = [f"-Wl,-soname,{self.SONAME},--gc-sections,-z,defs"]
        flags += ["-Xlinker", "--version-script", "-Xlinker", script]
        flags.append("-Wl,-z,nodelete")  # sleeping workers would outlive a dlclose
        if prefix := self.compiler.bundled_openmp:
            flags += [prefix / "lib/libgomp.so.1", f"-Wl,-rpath,$ORIGIN/{self.BUNDLE}"]
        flags += ["-Wl,--as-needed", "-pthread", "-ldl", "-lm"]
        return self.link(self.LIBRARY, objects, flags)

    @cached_property
    def file_name(self) -> Step:
        """Whatever links to this needs the library by its file's name, and not by its SONAME."""
        flags = self.written("empty.c"), f"-Wl,-soname,{self.LIBRARY}"
        return self.link("file_name.so", [], flags)

    def link_companions(self, blas: Step) -> list[Step]:
        beside = "-Wl,-rpath,$ORIGIN"
        return [
            self.link(self.SONAME, [self.file_name], [self.written("empty.c"), beside]),
            self.link(self.BLAS, [blas, self.library], [f"-Wl,-soname,{self.BLAS}", beside]),
        ]

    def link_extension(self, name: str, code: Step, python: Python, is_binding: bool) -> Step:
        if is_binding:
            flags = ["-Wl,-rpath,$ORIGIN/../lib", "-Wl,--as-needed"]
            return self.link(f"{name}.so", [code, self.file_name], flags)
        return self.link(f"{name}.so", [code], ["-Wl,--as-needed"])

    def other_files(self) -> dict[str, Path]:
        if not (prefix := self.compiler.bundled_openmp):
            return {}
        files = "lib/libgomp.so.1", "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"
        return {f"{self.BUNDLE}/{Path(name).name}": prefix / name for name in files}


class MacOS(Linker):
    LIBRARY, BLAS = "libtilewise.dylib", "libtilewise_blas.dylib"
    FIRST_FLAGS = "-shared", "-Wl,-dead_strip", "-Wl,-headerpad_max_install_names"

    def link_library(self, objects: list[Step], exports: list[str]) -> Step:
        # zig's linker ignores the list, so its library also exports names that nobody should use.
        listing = self.written("exports.txt", *(f"_{name}" for name in exports))
        flags: list[str | Path] = ["-Xlinker", "-exported_symbols_list", "-Xlinker", listing]
        flags.append(f"-Wl,-install_name,@rpath/{self.LIBRARY}")
        return self.link(self.LIBRARY, objects, flags)

    def link_companions(self, blas: Step) -> list[Step]:
        flags = [f"-Wl,-install_name,@rpath/{self.BLAS}", "-Wl,-rpath,@loader_path"]
        return [self.link(self.BLAS, [blas, self.library], flags)]

    def link_extension(self, name: str, code: Step, python: Python, is_binding: bool) -> Step:
        # Python's symbols come from the process. Without a name, the build's path would be one.
        flags = ["-Wl,-undefined,dynamic_lookup", f"-Wl,-install_name,@rpath/{name}.so"]
        if is_binding:
            flags.append("-Wl,-rpath,@loader_path/../lib")
        return self.link(f"{name}.so", [code, self.library] if is_binding else [code], flags)


class Windows(Linker):
    LIBRARY, BLAS = "tilewise.dll", "tilewise_blas.dll"

    def import_library(self, name: str) -> Path:
        return (self.folder / name).with_suffix(".lib")

    def link_library(self, objects: list[Step], exports: list[str]) -> Step:
        flags: list[str | Path] = [self.written("exports.def", "EXPORTS", *exports)]
        flags += [f"-Wl,--out-implib,{self.import_library(self.LIBRARY)}", "-Wl,--gc-sections"]
        return self.link(self.LIBRARY, objects, [*flags, "-lapi-ms-win-core-synch-l1-2-0"])

    def link_dependent(self, name: str, code: Step, *flags: str | Path) -> Step:
        step = self.link(name, [code], [self.import_library(self.LIBRARY), *flags])
        return replace(step, after=[code, self.library])

    def link_companions(self, blas: Step) -> list[Step]:
        names = "cblas_sgemm", "cblas_dgemm", "sgemm_", "dgemm_"
        exports = self.written("blas.def", "EXPORTS", *names)
        implib = f"-Wl,--out-implib,{self.import_library(self.BLAS)}"
        return [self.link_dependent(self.BLAS, blas, exports, implib)]

    def link_extension(self, name: str, code: Step, python: Python, is_binding: bool) -> Step:
        return self.link_dependent(f"{name}.pyd", code, python.import_library)

    def other_files(self) -> dict[str, Path]:
        return {path.name: path for path in map(self.import_library, (self.LIBRARY, self.BLAS))}


LINKERS: dict[str, type[Linker]] = {"linux": Linux, "macos": MacOS, "windows": Windows}
