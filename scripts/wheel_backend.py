"""Builds the wheel, for pip (PEP 517) and for scripts/release.

The usual backends package either a Rust command or a library for Python to import, and no longer run on Python 3.6.
"""

import base64
import hashlib
import io
import json
import os
import shutil
import stat
import subprocess
import tarfile
import zipfile
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional, Sequence

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ["Cargo.lock", "Cargo.toml", "README.md", "build.rs", "crates", "include", "pyproject.toml", "python"]
SOURCES += ["cshim", "scripts/wheel_backend.py", "src"]
ENTRY_POINTS = "[pytest11]\ngpuleak = gpuleak.pytest_plugin\n"


def cargo(*arguments: str, variables: Optional[Mapping[str, str]] = None) -> bytes:
    if not shutil.which("cargo"):
        raise SystemExit("gpuleak: building from source needs cargo on PATH. Install Rust, or install a built wheel")
    result = subprocess.run(["cargo", *arguments], cwd=ROOT, env=variables, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise SystemExit(f"gpuleak: `cargo {arguments[0]}` failed; its reason is above")
    return result.stdout


def command_package() -> Dict[str, Any]:
    packages: List[Dict[str, Any]] = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]
    return next(package for package in packages if package["name"] == "gpuleak")


def core_metadata(package: Mapping[str, Any]) -> bytes:
    fields = [
        "Metadata-Version: 2.1",
        "Name: gpuleak",
        f"Version: {package['version']}",
        f"Summary: {package['description']}",
        "Requires-Python: >=3.6",
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*fields, "", ""]).encode() + (ROOT / "README.md").read_bytes()


def compile_binaries(variables: Optional[Mapping[str, str]]) -> Dict[str, Path]:
    """Cargo says where they are, since its configuration can move them."""
    output = cargo("build", "--release", "--locked", "--message-format=json-render-diagnostics", variables=variables)
    messages = [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
    built = {Path(path).name: Path(path) for message in messages for path in message.get("filenames", [])}
    return {name: built[name] for name in ("gpuleak", "libgpuleak.so")}


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def make_wheel(folder: Path, platforms: Sequence[str], variables: Optional[Mapping[str, str]] = None) -> Path:
    package = command_package()
    stem = f"gpuleak-{package['version']}"
    python = ROOT / "python"
    sources = sorted([*python.glob("gpuleak/**/*.py"), python / "gpuleak" / "py.typed"])
    files = {str(path.relative_to(python)): path.read_bytes() for path in sources}
    # Beside the command is the one place that every installation scheme keeps at a known distance from it.
    for name, path in compile_binaries(variables).items():
        files[f"{stem}.data/scripts/{name}"] = path.read_bytes()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    info = f"{stem}.dist-info"
    files[f"{info}/METADATA"] = core_metadata(package)
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: gpuleak\nRoot-Is-Purelib: false\n{tags}".encode()
    files[f"{info}/entry_points.txt"] = ENTRY_POINTS.encode()
    files[f"{info}/RECORD"] = "".join([*(record_line(*file) for file in files.items()), f"{info}/RECORD,,\n"]).encode()

    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    draft = wheel.with_suffix(".part")
    with zipfile.ZipFile(draft, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if name.endswith("/scripts/gpuleak") else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    draft.replace(wheel)
    return wheel


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """For this machine only: it is linked against this machine's glibc."""
    return make_wheel(Path(wheel_directory), [f"linux_{os.uname().machine}"]).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    package = command_package()
    stem = f"gpuleak-{package['version']}"
    metadata = core_metadata(package)
    entry = tarfile.TarInfo(f"{stem}/PKG-INFO")
    entry.size = len(metadata)
    with tarfile.open(os.path.join(sdist_directory, f"{stem}.tar.gz"), "w:gz", format=tarfile.PAX_FORMAT) as archive:
        archive.addfile(entry, io.BytesIO(metadata))
        for name in SOURCES:
            archive.add(ROOT / name, f"{stem}/{name}", filter=lambda file: None if "__pycache__" in file.name else file)
    return f"{stem}.tar.gz"
