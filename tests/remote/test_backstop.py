import pytest
from remote.mock_cloud import REAL

CLIENTS = """
import asyncio, http.client
import aiohttp, boto3, httpx, httpx2, requests, urllib3

def with_http_client(method, url):
    connection = http.client.HTTPConnection(url.split("/")[2])
    connection.request(method, url[url.index("/", 8):])
    return connection.getresponse().read()

async def with_aiohttp(method, url):
    async with aiohttp.ClientSession() as session, session.request(method, url) as response:
        return await response.read()

async def with_async_httpx(method, url):
    async with httpx.AsyncClient() as client:
        return (await client.request(method, url)).content
"""

REQUESTS = {
    "http.client": "with_http_client({})",
    "urllib3": "urllib3.request({}).data",
    "requests": "requests.request({}).content",
    "httpx": "httpx.request({}).content",
    "httpx2": "httpx2.request({}).content",
    "async httpx": "asyncio.run(with_async_httpx({}))",
    "aiohttp": "asyncio.run(with_aiohttp({}))",
}


@pytest.fixture(scope="module")
def pair(new_pair):
    return new_pair(CLIENTS)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
@pytest.mark.parametrize("client", REQUESTS)
def test_a_write_is_refused_and_listed_without_its_path(pair, client, method):
    code = REQUESTS[client].format(f"{method!r}, URL + '/hook/secret?key=secret'")
    pair.assert_refused(code, "http", method, pair.cloud.address)


@pytest.mark.parametrize("client", REQUESTS)
def test_reads_pass(pair, client):
    pair.assert_reads(REQUESTS[client].format("'GET', URL + '/file'"), REAL)
    pair.assert_reads("b'fresh' in " + REQUESTS[client].format("'POST', URL + '/token'"), True)


@pytest.mark.parametrize(("method", "path"), [("PUT", "/token"), ("POST", "/up?name=/token")])
def test_a_write_that_only_resembles_a_read_is_refused(pair, method, path):
    code = f"requests.request({method!r}, URL + {path!r})"
    pair.assert_refused(code, "http", method, pair.cloud.address)


def test_a_refusal_that_the_library_wraps_is_still_listed(new_script, cloud):
    script = new_script()
    post = f"import urllib.request\nurllib.request.urlopen('{cloud.url}/upload', b'')"
    assert script.error(post) == "URLError"
    assert script.listed(refused=True) == [("http", "POST", cloud.address)]


def test_boto3_downloads_but_cannot_write(pair):
    pair.run("s3 = boto3.client('s3')")
    pair.assert_reads("s3.get_object(Bucket='bucket', Key='real/a')['Body'].read()", REAL)
    delete = "s3.delete_object(Bucket='bucket', Key='real/a')"
    pair.assert_refused(delete, "http", "DELETE", pair.cloud.address)


GRPC = """
import asyncio, grpc
from concurrent.futures import ThreadPoolExecutor
from google.cloud import storage_control_v2 as control
from google.cloud.storage_control_v2.services.storage_control import transports

calls = []

class Recorder(grpc.GenericRpcHandler):
    def service(self, details):
        calls.append(details.method.rpartition("/")[2])
        return grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

server = grpc.server(ThreadPoolExecutor(1), [Recorder()])
address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
server.start()

def blocking(call):
    transport = transports.StorageControlGrpcTransport(channel=grpc.insecure_channel(address))
    getattr(control.StorageControlClient(transport=transport), call)(name="folder")

async def awaited(call):
    channel = grpc.aio.insecure_channel(address)
    transport = transports.StorageControlGrpcAsyncIOTransport(channel=channel)
    await getattr(control.StorageControlAsyncClient(transport=transport), call)(name="folder")
"""


@pytest.mark.parametrize("call", ["blocking({!r})", "asyncio.run(awaited({!r}))"])
def test_google_rpcs_read_but_do_not_write(pair, call):
    pair.run(GRPC)
    pair.run(call.format("get_folder"))
    pair.plain.run(call.format("delete_folder"))
    assert pair.guarded.error(call.format("delete_folder")) == "RemoteWriteRefused"
    assert pair.plain.value("calls") == ["GetFolder", "DeleteFolder"]
    assert pair.guarded.value("calls") == ["GetFolder"]
    entry = ("grpc", "DeleteFolder", "google.storage.control.v2.StorageControl")
    assert entry in pair.guarded.listed(refused=True)
