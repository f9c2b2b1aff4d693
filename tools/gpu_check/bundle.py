"""A bundle: one folder with the programs, their shared libraries and these scripts."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
SIZE_LIMIT = 60 * MIB
SOURCE_ROOT = Path(__file__).resolve().parents[2]
# Each program's name in a bundle, its path in a build, and its emulated twin's.
PROGRAMS = {
    "stretto": ("tools/stretto", "tests/cuda/stretto-emulated"),
    "stretto-gpu-tests": ("tests/cuda/stretto-gpu-tests", "tests/cuda/stretto-emulated-tests"),
    "stretto-gpu-measure": (
        "tests/cuda/stretto-gpu-measure",
        "tests/cuda/stretto-emulated-measure",
    ),
}
# The C library must be the other machine's own, and these of NVIDIA's are far too large to carry.
LEFT_BEHIND = re.compile(r"lib(c|m|dl|rt|util|pthread|resolv|nccl|cu(blas|dnn|da)\w*)\.so")


class BundleError(Exception):
    pass


@dataclass(frozen=True)
class Bundle:
    folder: Path
    is_emulated: bool

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def library_path(self) -> str:
        """Where the programs find libraries. Often NVIDIA's are there only as PyTorch's."""
        wheels = [str(lib) for root in sys.path for lib in sorted(Path(root).glob("nvidia/*/lib"))]
        inherited = os.environ.get("LD_LIBRARY_PATH")
        folders = [self.path("lib"), inherited, *wheels, "/usr/local/cuda/lib64"]
        return os.pathsep.join(filter(None, folders))


def is_bundle(folder: Path) -> bool:
    return (folder / "gpu-check").is_file() and (folder / "lib").is_dir()


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise BundleError(f"{command[0]} failed on {command[-1]}: {done.stderr.strip()}")
    return done.stdout


def libraries_to_carry(program: Path) -> list[Path]:
    needed = re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", output_of("ldd", program), re.M)
    carried = {name: Path(path) for name, path in needed if not LEFT_BEHIND.match(name)}
    if missing := [name for name, path in carried.items() if not path.is_absolute()]:
        raise BundleError(f"{program} needs {', '.join(missing)}, which this machine lacks.")
    return list(carried.values())


def pack(build: Path, folder: Path, is_emulated: bool) -> Bundle:
    programs = {name: build / paths[is_emulated] for name, paths in PROGRAMS.items()}
    if missing := [str(path) for path in programs.values() if not path.is_file()]:
        target = "gpu-check-rehearsal" if is_emulated else "gpu-check"
        raise BundleError(
            f"there is no {missing[0]}. Configure with -Dcuda=enabled -Dtests=enabled, on a "
            f"toolkit that has CUPTI, and run: ninja -C {build} {target}"
        )
    if is_bundle(folder):
        shutil.rmtree(folder / "lib")
    elif folder.exists() and any(folder.iterdir()):
        raise BundleError(f"'{folder}' is neither empty nor a bundle. Name a new folder.")
    (folder / "lib").mkdir(parents=True)
    shutil.copy(SOURCE_ROOT / "tools/gpu-check", folder)
    shutil.copy(SOURCE_ROOT / "benchmarks/torch_step.py", folder)
    shutil.copytree(
        SOURCE_ROOT / "tools/gpu_check",
        folder / "gpu_check",
        ignore=shutil.ignore_patterns("__pycache__"),
        dirs_exist_ok=True,
    )
    for name, program in programs.items():
        output_of("strip", "-o", folder / name, program)
        for library in libraries_to_carry(program):
            shutil.copyfile(library, folder / "lib" / library.name)
    return Bundle(folder.resolve(), is_emulated)


def check_size(bundle: Bundle) -> int:
    """Returns the bundle's bytes, or raises if they are too many to carry."""
    files = [path for path in bundle.folder.rglob("*") if path.is_file()]
    sizes = sorted(((path.stat().st_size, path.name) for path in files), reverse=True)
    total = sum(size for size, _ in sizes)
    if total >= SIZE_LIMIT:
        largest = ", ".join(f"{name} ({size / MIB:.1f})" for size, name in sizes[:5])
        raise BundleError(
            f"the bundle takes {total / MIB:.1f} MiB, and must stay under {SIZE_LIMIT // MIB}. Its "
            f"largest files are {largest}. Build with -Donednn=disabled -Ddownloads=disabled."
        )
    return total
