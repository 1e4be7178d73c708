import subprocess

import pytest
from remote.harness import CLIENTS, Pair, Script, loopback_environment
from remote.mock_cloud import PROXIED_HOSTS, MockCloud


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    if not (CLIENTS / "python").exists():
        pytest.fail("install tests/remote/requirements.txt into .venv-remote/: `make test` does")
    folder = tmp_path_factory.mktemp("certificates")
    command = [CLIENTS / "python", "-m", "trustme", "-q", "-d", folder, "-i", *PROXIED_HOSTS]
    subprocess.run(command, check=True)
    return folder


def serve(certificates):
    with MockCloud(certificates / "server.pem") as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def cloud(certificates):
    """The services as guarded scripts see them."""
    yield from serve(certificates)


@pytest.fixture(scope="module")
def control(certificates):
    """The services as unguarded scripts see them."""
    yield from serve(certificates)


@pytest.fixture(autouse=True)
def no_write_gets_past_the_guard(cloud):
    yield
    unexpected = cloud.writes + cloud.metadata_requests
    cloud.writes.clear()
    cloud.metadata_requests.clear()
    assert unexpected == []


@pytest.fixture(scope="module")
def new_script(cloud, control, certificates, tmp_path_factory):
    scripts = []

    def start(*, guarded=True, **variables):
        """A variable given as None is left unset."""
        home = tmp_path_factory.mktemp("home")
        server = cloud if guarded else control
        env = loopback_environment(server, certificates / "client.pem", home) | variables
        env = {name: value for name, value in env.items() if value is not None}
        scripts.append(Script(home, env, guarded=guarded))
        return scripts[-1]

    yield start
    for script in scripts:
        script.end()


@pytest.fixture(scope="module")
def new_pair(cloud, control, new_script):
    def start(preamble, **variables):
        pair = Pair(control, new_script(guarded=False, **variables), cloud, new_script(**variables))
        pair.run(f"import os\nURL = os.environ['MOCK_URL']\n{preamble}")
        return pair

    return start
