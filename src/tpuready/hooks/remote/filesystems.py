"""fsspec's bucket file systems (gcsfs, s3fs, ...), which also serve pandas, Lightning and epath.

Their blocking methods see the shadow. Coroutines and methods peculiar to one file system are
left alone, so their writes meet the backstop.
"""

import os
import re
import shutil
from datetime import datetime, timezone
from functools import cache, partial
from typing import Any

from tpuready.hooks.remote import journal, shadow
from tpuready.hooks.remote.patching import Function, replace

_WRITES = (
    *("pipe", "pipe_file", "put", "put_file", "touch", "copy", "cp_file", "mv"),
    *("rm", "rm_file", "rmdir", "mkdir", "makedirs"),
)
_READS = (
    *("ls", "info", "exists", "isdir", "isfile", "size", "modified", "du", "find", "glob", "walk"),
    *("cat", "cat_file", "get", "get_file", "expand_path"),
)
_OPENS = ("open", "_open")


def guard_fsspec(spec: Any) -> None:
    def construct(make: Function, cls: type, /, *args: Any, **kwargs: Any) -> Any:
        system = make(cls, *args, **kwargs)
        protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        scheme = next((shadow.SCHEMES[name] for name in protocols if name in shadow.SCHEMES), None)
        if scheme and "_tpuready_overlay" not in vars(system):
            _cover(system, _overlay_type(spec.AbstractFileSystem)(system, scheme))
        return system

    replace(type(spec.AbstractFileSystem), "__call__", construct)


def _cover(system: Any, overlay: Any) -> None:
    def route(name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        paths = args[0] if args else kwargs.get("path", kwargs.get("rpath", ""))
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "rb")
        writes = name in _WRITES or (name in _OPENS and _is_writing(mode))
        function = getattr(overlay, name) if writes or overlay.differs(paths) else original
        return function(*args, **kwargs)

    system._tpuready_overlay = overlay
    for name in (*_WRITES, *_READS, *_OPENS):
        replace(system, name, partial(route, name))


def _is_writing(mode: str) -> bool:
    return not set(mode).isdisjoint("wax+")


@cache
def _overlay_type(base: type) -> Any:
    return type("Overlay", (_Overlay, base), {"cachable": False})


class _Overlay:
    """The few operations from which fsspec's base class derives all the others."""

    def __init__(self, real: Any, scheme: str) -> None:
        super().__init__()
        self._scheme = scheme
        self._strip_protocol = real._strip_protocol
        self._real_ls, self._real_info, self._real_open = real.ls, real.info, real._open

    def _name(self, path: Any) -> str:
        return str(self._strip_protocol(path)).strip("/")

    def _url(self, path: Any) -> str:
        return f"{self._scheme}://{self._name(path)}"

    def differs(self, paths: Any) -> bool:
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        folders = (re.sub(r"[^/]*[*?[].*", "", self._url(path)) for path in listed)
        return any(map(shadow.differs_under, folders))

    def info(self, path: Any, **kwargs: Any) -> Any:
        url = self._url(path)
        if not shadow.covers(url):
            return self._real_info(path, **kwargs)
        file = shadow.local(url)
        if not file.exists():
            raise FileNotFoundError(path)
        status = file.stat()
        return {
            "name": self._name(path),
            "type": "directory" if file.is_dir() else "file",
            "size": 0 if file.is_dir() else status.st_size,
            "mtime": datetime.fromtimestamp(status.st_mtime, timezone.utc),
        }

    def modified(self, path: Any) -> Any:
        info = self.info(path)
        return info.get("mtime") or info.get("LastModified")

    def ls(self, path: Any, detail: bool = False, **kwargs: Any) -> list[Any]:
        url = self._url(path)
        if shadow.local(url).is_file():
            entries = [self.info(path)]
        else:
            entries = [e for e in self._real_entries(path) if not self._is_covered(e["name"])]
            entries += [self.info(f"{url}/{child}") for child in shadow.children(url)]
        entries.sort(key=lambda entry: entry["name"])
        return entries if detail else [entry["name"] for entry in entries]

    def _is_covered(self, path: str) -> bool:
        return shadow.covers(self._url(path))

    def _real_entries(self, path: Any) -> Any:
        url = self._url(path)
        try:
            if shadow.is_deleted(url):
                raise FileNotFoundError(path)
            return self._real_ls(path, detail=True)
        except FileNotFoundError:
            if shadow.local(url).is_dir():
                return []
            raise

    def _open(self, path: Any, mode: str = "rb", **kwargs: Any) -> Any:
        from fsspec.implementations.local import LocalFileOpener

        url = self._url(path)
        if not _is_writing(mode):
            if shadow.covers(url):
                return LocalFileOpener(str(shadow.local(url)), mode)
            return self._real_open(path, mode=mode, **kwargs)
        if "w" not in mode and not shadow.covers(url) and self._exists(path):
            if "x" in mode:
                raise FileExistsError(path)
            self.cp_file(path, path)
        return LocalFileOpener(str(shadow.write(url)), mode)

    def _exists(self, path: Any) -> bool:
        try:
            self.info(path)
        except FileNotFoundError:
            return False
        return True

    def cp_file(self, path1: Any, path2: Any, **kwargs: Any) -> None:
        if self.info(path1)["type"] == "directory":
            self.makedirs(path2)
            return
        with self._open(path1) as source:
            # Ranks copy at once, and a file may be copied onto itself.
            target = shadow.write(self._url(path2))
            partial_copy = target.with_name(f"{target.name}.{os.getpid()}")
            with partial_copy.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            partial_copy.replace(target)

    def rm(self, path: Any, recursive: bool = False, *args: Any, **kwargs: Any) -> None:
        for pattern in path if isinstance(path, list | tuple) else [path]:
            for match in self.expand_path(pattern):  # type: ignore[attr-defined]
                if self.info(match)["type"] != "directory" or recursive:
                    shadow.delete(self._url(match))

    def rm_file(self, path: Any, **kwargs: Any) -> None:
        shadow.delete(self._url(path))

    def rmdir(self, path: Any) -> None:
        if not self.ls(path):
            shadow.delete(self._url(path))

    def mkdir(self, path: Any, *args: Any, **kwargs: Any) -> None:
        if "/" not in self._name(path):
            journal.hold(self._scheme, "create bucket", self._url(path))
        self.makedirs(path)

    def makedirs(self, path: Any, exist_ok: bool = False, **kwargs: Any) -> None:
        shadow.make_folder(self._url(path))
