"""Writes static registries of npm, PyPI, Cargo and Go into a folder. Each has one package, `answer`."""

import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT, URL = Path(sys.argv[1]), sys.argv[2]


def put(name: str, content: str | bytes) -> None:
    (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
    (ROOT / name).write_bytes(content.encode() if isinstance(content, str) else content)


def tarred(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def zipped(files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


def npm() -> None:
    manifest = {"name": "answer", "version": "1.0.0", "bin": {"answer": "index.js"}}
    code = "#!/usr/bin/env node\nmodule.exports = 42;\n"
    tarball = tarred({"package/package.json": json.dumps(manifest), "package/index.js": code})
    dist = {"tarball": f"{URL}/npm/answer.tgz", "shasum": hashlib.sha1(tarball).hexdigest()}
    put("npm/answer.tgz", tarball)
    put("npm/answer", json.dumps({"name": "answer", "dist-tags": {"latest": "1.0.0"},
                                  "time": {"1.0.0": "2020-01-01T00:00:00Z"},
                                  "versions": {"1.0.0": manifest | {"dist": dist}}}))


def pypi() -> None:
    put("pypi/answer/answer-1.0-py3-none-any.whl", zipped({
        "answer.py": "VALUE = 42\n",
        "answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
        "answer-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "answer-1.0.dist-info/RECORD": "answer.py,,\n",
    }))


def cargo() -> None:
    crate = tarred({"answer-1.0.0/Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\n',
                    "answer-1.0.0/src/lib.rs": "pub const VALUE: u8 = 42;\n"})
    put("cargo/files/answer/1.0.0/download", crate)
    put("cargo/config.json", json.dumps({"dl": f"{URL}/cargo/files"}))
    put("cargo/an/sw/answer", json.dumps({"name": "answer", "vers": "1.0.0", "deps": [], "features": {},
                                          "cksum": hashlib.sha256(crate).hexdigest(), "yanked": False}))


def go() -> None:
    module, manifest = "example.test/answer", "module example.test/answer\n"
    put(f"go/{module}/@v/list", "v1.0.0\n")
    put(f"go/{module}/@v/v1.0.0.info", json.dumps({"Version": "v1.0.0"}))
    put(f"go/{module}/@v/v1.0.0.mod", manifest)
    put(f"go/{module}/@v/v1.0.0.zip", zipped({f"{module}@v1.0.0/go.mod": manifest,
                                              f"{module}@v1.0.0/answer.go": "package answer\n\nconst Value = 42\n"}))


npm()
pypi()
cargo()
go()
