"""TensorStore, through which Orbax saves arrays.

It reaches buckets from C++, out of the backstop's sight, so specs are pointed at the shadow.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from tpuready.hooks.remote import journal, shadow
from tpuready.hooks.remote.patching import Function, replace, replace_if_present

_SCHEMES = {"gcs": "gs", "gcs_grpc": "gs", "s3": "s3"}

# A folder of the shadow that holds one of these is an array or database that the rehearsal made.
_ROOT_FILES = ("manifest.ocdbt", "*/manifest.ocdbt", "zarr.json", ".zarray", "attributes.json")


def _url(spec: Any) -> str | None:
    scheme = _SCHEMES.get(str(spec.get("driver"))) if isinstance(spec, dict) else None
    return scheme and f"{scheme}://{spec['bucket']}/{spec.get('path', '')}"


def _urls(spec: Any) -> Iterator[str]:
    if url := _url(spec):
        yield url
    elif isinstance(spec, dict | list):
        for member in spec.values() if isinstance(spec, dict) else spec:
            yield from _urls(member)


def _in_shadow(spec: Any) -> Any:
    if url := _url(spec):
        return {"driver": "file", "path": str(shadow.local(url)) + "/" * url.endswith("/")}
    if isinstance(spec, dict):
        return {name: _in_shadow(member) for name, member in spec.items()}
    return [_in_shadow(member) for member in spec] if isinstance(spec, list) else spec


def _was_replaced(url: str) -> bool:
    folder = shadow.local(url)
    return shadow.is_deleted(url) or any(any(folder.glob(name)) for name in _ROOT_FILES)


def guard_tensorstore(ts: Any) -> None:
    stores = _Stores(ts)
    replace(ts, "open", stores.open_array)
    replace(ts.KvStore, "open", stores.open_keys)
    ts.KvStore.open = staticmethod(ts.KvStore.open)
    for name in ("write", "__setitem__", "resize"):
        replace(ts.TensorStore, name, _refuse_if_remote)
    for name in ("write", "__setitem__", "__delitem__"):
        replace(ts.KvStore, name, partial(stores.write_key, name == "__delitem__"))
    for name in ("read", "__getitem__", "__contains__"):
        replace_if_present(ts.KvStore, name, stores.read_key)
    replace(ts.KvStore, "delete_range", stores.delete_range)
    replace_if_present(ts.KvStore, "experimental_copy_range_to", stores.copy_range)


def _refuse_if_remote(original: Function, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Holding back a change to a real array would take a copy of all of it."""
    if array.kvstore is not None:
        _refuse_if_on_bucket(array.kvstore)
    return original(array, *args, **kwargs)


class _Stores:
    def __init__(self, ts: Any) -> None:
        self._ts = ts
        self._open_keys = ts.KvStore.open

    def open_array(self, original: Function, spec: Any, **options: Any) -> Any:
        parsed = spec.copy() if isinstance(spec, self._ts.Spec) else self._ts.Spec(spec)
        if options.get("kvstore") is not None:
            parsed.update(kvstore=options["kvstore"])
        # A spec with no store may hold arrays, too large to turn into JSON for nothing.
        if parsed.kvstore is None and "bucket" not in repr(parsed):
            return original(spec, **options)
        json = parsed.to_json()
        urls = list(_urls(json))
        if not urls:
            return original(spec, **options)
        options.pop("kvstore", None)
        if options.get("create") or getattr(options.get("open_mode"), "create", _creates(json)):
            for url in urls:
                journal.hold(shadow.service(url), "write", url)
        elif not any(map(_was_replaced, urls)):
            # Read-only, since a view of the array hides which store it writes to.
            return original(parsed, **{**options, "read": True, "write": False})
        return original(_in_shadow(json), **options)

    def open_keys(self, original: Function, spec: Any, **options: Any) -> Any:
        parse = self._ts.KvStore.Spec
        json = (spec if isinstance(spec, parse) else parse(spec)).to_json()
        return original(
            _in_shadow(json) if any(map(_was_replaced, _urls(json))) else spec, **options
        )

    def _shadow_of(self, store: Any) -> Any:
        json = _in_shadow(store.spec().to_json())
        return self._open_keys(json, transaction=store.transaction).result()

    def write_key(
        self, deletes: bool, original: Function, store: Any, key: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if url := _key_url(store, key):
            if deletes or (args[0] if args else kwargs.get("value")) is None:
                shadow.delete(url)
            else:
                shadow.write(url)
            store = self._shadow_of(store)
        else:
            _refuse_if_on_bucket(store)
        return original(store, key, *args, **kwargs)

    def read_key(self, original: Function, store: Any, key: Any, *args: Any, **kwargs: Any) -> Any:
        url = _key_url(store, key)
        held = url and (shadow.local(url).is_file() or shadow.is_deleted(url))
        return original(self._shadow_of(store) if held else store, key, *args, **kwargs)

    def delete_range(self, original: Function, store: Any, *args: Any, **kwargs: Any) -> Any:
        _refuse_if_on_bucket(store)
        return original(store, *args, **kwargs)

    def copy_range(
        self, original: Function, store: Any, target: Any, *args: Any, **kwargs: Any
    ) -> Any:
        _refuse_if_on_bucket(target)
        return original(store, target, *args, **kwargs)


def _creates(json: Any) -> bool:
    """Whether the spec, or one nested in it, asks to be created."""
    if isinstance(json, dict):
        return json.get("create") is True or _creates(list(json.values()))
    return isinstance(json, list) and any(map(_creates, json))


def _key_url(store: Any, key: str | bytes) -> str | None:
    """The object behind a key, if the store is a bucket with no database on top."""
    url = _url(store.spec().to_json())
    return url and url + (key if isinstance(key, str) else key.decode(errors="replace"))


def _refuse_if_on_bucket(store: Any) -> None:
    for url in _urls(store.spec().to_json()):
        journal.refuse(shadow.service(url), "change in place", url)
