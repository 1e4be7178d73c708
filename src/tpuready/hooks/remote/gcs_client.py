"""google-cloud-storage: blobs go to the shadow and come back by name. Listings stay real."""

import shutil
from typing import Any

from tpuready.hooks.remote import shadow
from tpuready.hooks.remote.patching import Arguments, Function, replace


def guard_blobs(storage: Any) -> None:
    replace(storage.Blob, "_do_upload", _upload)
    replace(storage.Blob, "_do_download", _download)
    replace(storage.Blob, "open", _open)
    replace(storage.Blob, "exists", _exists)
    replace(storage.Blob, "reload", _reload)
    replace(storage.Bucket, "delete_blob", _delete)


def _url(blob: Any) -> str:
    return f"gs://{blob.bucket.name}/{blob.name}"


def _is_held(blob: Any) -> bool:
    return shadow.local(_url(blob)).is_file()


def _is_covered(blob: Any) -> bool:
    return _is_held(blob) or shadow.is_deleted(_url(blob))


def _properties(blob: Any) -> dict[str, str]:
    from google.api_core.exceptions import NotFound

    if not _is_held(blob):
        raise NotFound(f"No such object: {_url(blob)}")
    size = shadow.local(_url(blob)).stat().st_size
    return {"name": blob.name, "bucket": blob.bucket.name, "size": str(size)}


def _upload(original: Function, blob: Any, *args: Any, **kwargs: Any) -> dict[str, str]:
    arguments = Arguments(original, (blob, *args), kwargs)
    stream, size = arguments["stream"], arguments["size"]
    path = shadow.write(_url(blob))
    if blob.name.endswith("/"):
        shadow.make_folder(_url(blob))
        return {"name": blob.name}
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
        if size is not None:
            file.truncate(size)
    return _properties(blob)


def _download(original: Function, blob: Any, *args: Any, **kwargs: Any) -> Any:
    if not _is_covered(blob):
        return original(blob, *args, **kwargs)
    arguments = Arguments(original, (blob, *args), kwargs)
    blob._properties.update(_properties(blob))
    start, last = arguments["start"] or 0, arguments["end"]
    with shadow.local(_url(blob)).open("rb") as file:
        file.seek(start if start >= 0 else max(blob.size + start, 0))
        if last is None:
            shutil.copyfileobj(file, arguments["file_obj"])
        else:
            arguments["file_obj"].write(file.read(last + 1 - start))
    return None


def _open(original: Function, blob: Any, *args: Any, **kwargs: Any) -> Any:
    arguments = Arguments(original, (blob, *args), kwargs)
    if "w" not in arguments["mode"]:
        return original(blob, *args, **kwargs)
    text_options = {name: arguments[name] for name in ("encoding", "errors", "newline")}
    return shadow.write(_url(blob)).open(arguments["mode"], **text_options)


def _exists(original: Function, blob: Any, *args: Any, **kwargs: Any) -> Any:
    return _is_held(blob) if _is_covered(blob) else original(blob, *args, **kwargs)


def _reload(original: Function, blob: Any, *args: Any, **kwargs: Any) -> None:
    if _is_covered(blob):
        blob._set_properties(_properties(blob))
    else:
        original(blob, *args, **kwargs)


def _delete(original: Function, bucket: Any, blob_name: str, *args: Any, **kwargs: Any) -> None:
    shadow.delete(f"gs://{bucket.name}/{blob_name}")
