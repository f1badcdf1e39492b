"""How each operating system names and links a library."""

import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from aotc.bundle.naming import FUNCTIONS
from aotc.bundle.weights import HUGE_PAGE
from aotc.cache import cached_file
from aotc.targets import toolchain
from aotc.targets.toolchain import zig


@dataclass(frozen=True)
class System(ABC):
    arch: str

    name: ClassVar[str]
    version: ClassVar[str]  # how zig's name for the oldest supported release ends
    runtime_files: ClassVar[tuple[str, ...]]  # those of runtime_c/system_*.c that it takes
    archive_format: ClassVar[str] = "gnu"
    archive_needs: ClassVar[tuple[str, ...]] = ()  # what a program that links the archive must add
    data_section: ClassVar[str]

    @property
    def triple(self) -> str:
        return f"{self.arch}-{self.version}"

    @abstractmethod
    def shared_name(self, name: str) -> str: ...

    def import_name(self, name: str) -> str | None:
        """The file that programs link against, where that is not the shared library itself."""
        return None

    @abstractmethod
    def link_shared(self, path: Path, objects: str, scratch: Path) -> None:
        """`objects` is the argument that names a list of them."""

    def _zig_link(self, *arguments: str | Path, scratch: Path) -> None:
        """Without compiler-rt, which nothing here calls, and which takes zig eight seconds to build."""
        options = ["-dynamic", "-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt", "-target", self.triple]
        zig("build-lib", *options, *arguments, cwd=scratch, private_cache=True)

    def _stubs(self, names: Sequence[str], options: Sequence[str], scratch: Path) -> Sequence[str]:
        """Puts what the linker needs to know of the system's libraries in `scratch`, and returns `names`.

        Zig makes these files on its way to any library. Kept apart, they let us start lld alone.
        """

        def produce(path: Path) -> None:
            (path.parent / "empty.c").touch()
            self._zig_link(*options, "empty.c", scratch=path.parent)
            with zipfile.ZipFile(path, "w") as archive:
                for name in names:
                    archive.write(next(path.parent.rglob(name)), name)

        key = [toolchain.version(), self.triple, *names, *options]
        with zipfile.ZipFile(cached_file("stubs.zip", key, produce)) as archive:
            archive.extractall(scratch)
        return names


class Linux(System):
    name = "linux"
    version = "linux-gnu.2.17"
    runtime_files = ("system_posix.c", "system_linux.c")
    archive_needs = ("-lpthread", "-ldl", "-lm")
    data_section = '.rodata.aotc, "a"'

    def shared_name(self, name: str) -> str:
        return f"lib{name}.so"

    def link_shared(self, path: Path, objects: str, scratch: Path) -> None:
        stubs = self._stubs(("libm.so.6", "libc.so.6", "libpthread.so.0", "libdl.so.2"), ["-lc"], scratch)
        options = ["-shared", "-s", "--gc-sections", "--eh-frame-hdr", "-zdefs", "-znow", "--as-needed"]
        zig("ld.lld", *options, "-soname", path.name, objects, *stubs, "-o", "linked", cwd=scratch)
        with (scratch / "linked").open("rb") as linked, path.open("wb") as copy:
            shutil.copyfileobj(linked, copy, HUGE_PAGE)  # lld's own file is in small pages
        shutil.copymode(scratch / "linked", path)


class Windows(System):
    name = "windows"
    version = "windows-gnu"
    runtime_files = ("system_windows.c",)
    data_section = '.rdata, "dr"'

    def shared_name(self, name: str) -> str:
        return f"{name}.dll"

    def import_name(self, name: str) -> str:
        return f"{name}.lib"

    def system_libraries(self, scratch: Path) -> Sequence[str]:
        return self._stubs(
            ("kernel32.lib", "ucrtbase.lib"), ["-lkernel32", "-lucrtbase", "-fno-entry"], scratch
        )

    def link_shared(self, path: Path, objects: str, scratch: Path) -> None:
        options = ["-lldmingw", "-dll", "-noentry", "-nodefaultlib", "-brepro", "-build-id:no", "-opt:ref"]
        outputs = [
            *(f"-export:{path.stem}_{function}" for function in FUNCTIONS),
            f"-out:{path}",
            f"-implib:{path.with_suffix('.lib')}",
        ]
        zig("lld-link", *options, *outputs, objects, *self.system_libraries(scratch), cwd=scratch)


class MacOS(System):
    name = "macos"
    version = "macos.11.0"
    runtime_files = ("system_posix.c", "system_macos.c")
    archive_format = "darwin"
    data_section = "__TEXT, __const"

    def shared_name(self, name: str) -> str:
        return f"lib{name}.dylib"

    def link_shared(self, path: Path, objects: str, scratch: Path) -> None:
        # Made under its bare name, which the file's signature records.
        names = ["-install_name", f"@rpath/{path.name}", f"-femit-bin={path.name}"]
        self._zig_link("-lc", "-headerpad_max_install_names", *names, objects, scratch=scratch)
        (scratch / path.name).rename(path)


SYSTEMS = {system.name: system for system in (Linux, Windows, MacOS)}
