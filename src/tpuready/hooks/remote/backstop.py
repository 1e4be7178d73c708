"""Refuses every HTTP request and Google RPC that may write and that nothing else held back."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn
from urllib.parse import urlsplit

from tpuready.hooks.remote import journal
from tpuready.hooks.remote.patching import Arguments, Function, replace

_SAFE_METHODS = {"GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND"}

# POSTs that only read, as patterns for the whole of "host/path".
_READING_POSTS = (
    # Access tokens: OAuth 2, Google, AWS.
    r"[^/]*(/[^/]+)?(/oauth2?(/v[\d.]+)?)?/token",
    r"iamcredentials\.googleapis\.com/.*:(generateAccessToken|generateIdToken|signBlob)",
    r"sts(\.[\w-]+)?\.amazonaws\.com/?",
    # Hugging Face, git and git-lfs. A batch call hands out links; an upload to one is a PUT.
    r".*/api/(models|datasets|spaces|buckets)/.+/paths-info(/.*)?",
    r".*/api/validate-yaml",
    r".*/info/lfs/objects/batch",
    r".*/git-upload-pack",
    # Kaggle, whose API is all POSTs, and the mounts and secrets of its notebooks and Colab's.
    r".*/v1/\w+\.\w+Service/(Get|List|Download|Introspect|GenerateAccessToken)\w*",
    r".*/kaggle-jwt-handler/AttachDatasourceUsingJwtRequest",
    r".*/requests/(Get\w+|CopyDatasetVersionToKnownGcsBucket)Request",
    r".*/kagglehub/(models|datasets)/(is_supported|mount)",
)

_READING_RPCS = r"Get|List|Read|BidiRead|Query|Search|Test|BatchGet|CreateReadSession"


def check(method: str | bytes, url: str) -> None:
    """Returns if the request only reads."""
    verb = (method.decode() if isinstance(method, bytes) else str(method)).upper()
    if verb in _SAFE_METHODS:
        return
    parts = urlsplit(url)
    place = f"{parts.hostname}{parts.path}"
    if verb != "POST" or not any(re.fullmatch(pattern, place) for pattern in _READING_POSTS):
        # The path is left out: a webhook's is its password.
        journal.refuse("http", verb, parts.netloc.rpartition("@")[2])


def _url_on(connection: Any, target: str) -> str:
    if "://" in target.partition("?")[0] and not target.startswith("/"):
        return target
    host = getattr(connection, "_tunnel_host", None) or connection.host
    port = getattr(connection, "_tunnel_port", None) or connection.port
    return f"//{f'[{host}]' if ':' in host else host}:{port}{target}"


def _checked_on_connection(
    send: Function, self: Any, method: str, url: str, *args: Any, **kwargs: Any
) -> Any:
    check(method, _url_on(self, url))
    return send(self, method, url, *args, **kwargs)


def _checked_request(send: Function, self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    check(request.method, str(request.url))
    return send(self, request, *args, **kwargs)


def guard_http_client(client: Any) -> None:
    replace(client.HTTPConnection, "putrequest", _checked_on_connection)


# The next three end in http.client, but would take its refusal for a network fault and retry.
def guard_urllib3(pools: Any) -> None:
    replace(pools.HTTPConnectionPool, "urlopen", _checked_on_connection)


def guard_requests(adapters: Any) -> None:
    replace(adapters.HTTPAdapter, "send", _checked_request)


def guard_botocore(endpoint: Any) -> None:
    def make_request(send: Function, *args: Any, **kwargs: Any) -> Any:
        request = Arguments(send, args, kwargs)["request_dict"]
        check(request["method"], request["url"])
        return send(*args, **kwargs)

    replace(endpoint.Endpoint, "make_request", make_request)


def guard_httpx(httpx: Any) -> None:
    replace(httpx.HTTPTransport, "handle_request", _checked_request)
    replace(httpx.AsyncHTTPTransport, "handle_async_request", _checked_request)


def guard_aiohttp(client: Any) -> None:
    async def request(
        send: Function, self: Any, method: str, str_or_url: Any, **kwargs: Any
    ) -> Any:
        build_url: Callable[[Any], Any] = getattr(self, "_build_url", str)
        check(method, str(build_url(str_or_url)))
        return await send(self, method, str_or_url, **kwargs)

    replace(client.ClientSession, "_request", request)


def guard_grpc(channels: Any) -> None:
    """Google's services alone: frameworks talk to their own workers by gRPC too."""

    def make_stub(make: Function, self: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        stub = make(self, method, *args, **kwargs)
        service, _, call = method.lstrip("/").partition("/")
        if service.startswith("google.") and not re.match(_READING_RPCS, call):
            # Clients make all their stubs up front, so the refusal waits for the call.
            refusing = dict.fromkeys(
                ("__call__", "with_call", "future"), partial(_refuse_rpc, call, service)
            )
            stub.__class__ = type(type(stub).__name__, (type(stub),), {"__slots__": (), **refusing})
        return stub

    for kind in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
        replace(channels.Channel, kind, make_stub)


def _refuse_rpc(call: str, service: str, /, *_: Any, **__: Any) -> NoReturn:
    journal.refuse("grpc", call, service)
