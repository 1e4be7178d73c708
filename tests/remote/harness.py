"""Python processes that hold the real clients, with and without the guard."""

import ast
import base64
import json
import os
import select
import signal
import subprocess
import textwrap
from pathlib import Path

from remote.mock_cloud import MockCloud

from tpuready import remote

ROOT = Path(__file__).parents[2]
CLIENTS = ROOT / ".venv-remote" / "bin"
TIMEOUT = 120


def loopback_environment(cloud: MockCloud, authority: Path, home: Path) -> dict[str, str]:
    """Built from nothing, so that no real credentials or endpoints reach a client."""
    endpoints = (
        *("http_proxy", "https_proxy", "STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL"),
        *("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "HF_ENDPOINT"),
        *("WANDB_BASE_URL", "MLFLOW_TRACKING_URI", "COMET_URL_OVERRIDE", "CLEARML_API_HOST"),
        *("CLEARML_WEB_HOST", "CLEARML_FILES_HOST", "MOCK_URL"),
        "CLOUD_STORAGE_EMULATOR_ENDPOINT",
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL",
    )
    secrets = (
        *("GOOGLE_AUTH_TOKEN_FOR_TESTING", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
        *("HF_TOKEN", "KAGGLE_USERNAME", "KAGGLE_KEY", "WANDB_API_KEY", "COMET_API_KEY"),
        *("CLEARML_API_ACCESS_KEY", "CLEARML_API_SECRET_KEY"),
    )
    metadata_hosts = ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP")
    neptune_token = {"api_address": cloud.url, "api_url": cloud.url, "api_key": "0"}
    return {
        **dict.fromkeys(endpoints, cloud.url),
        **dict.fromkeys(secrets, "0" * 40),
        **dict.fromkeys(metadata_hosts, cloud.address),
        **dict.fromkeys(("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), str(authority)),
        **dict.fromkeys(("HOME", "TMPDIR"), str(home)),
        "PATH": f"{CLIENTS}:{os.defpath}",
        "no_proxy": "127.0.0.1,localhost",
        "NO_GCE_CHECK": "true",
        "TPU_SKIP_MDS_QUERY": "1",
        "JAX_PLATFORMS": "cpu",
        "AWS_DEFAULT_REGION": "us-east-1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_ERROR_REPORTING": "false",
        "COMET_ERROR_TRACKING_ENABLE": "false",
        "COMET_AUTO_LOG_ENV_DETAILS": "false",
        "NEPTUNE_API_TOKEN": base64.b64encode(json.dumps(neptune_token).encode()).decode(),
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "FSSPEC_GS_TOKEN": "anon",
        "FSSPEC_GCS_TOKEN": "anon",
        # The mock does not speak gRPC, by which gcsfs would ask for the bucket's kind.
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }


class Script:
    """A process that runs code as a script's next lines."""

    def __init__(self, home: Path, env: dict[str, str], *, guarded: bool):
        self.home = home
        self.folder = home / "guard"
        self.env = {**env, "PYTHONPATH": f"{home / 'site'}:{ROOT / 'src'}"}
        (home / "site").mkdir()
        if guarded:
            self.folder.mkdir()
            self.env = remote.prepare(self.folder, self.env)
            (home / "site/sitecustomize.py").write_text(
                "import tpuready.hooks.remote\ntpuready.hooks.remote.install()\n"
            )
        (home / "made").mkdir()
        (home / "made/weights").write_bytes(b"made up")
        self._process = None

    def outcome(self, code: str) -> dict[str, str]:
        if self._process is None:
            self._process = subprocess.Popen(
                [CLIENTS / "python", Path(__file__).with_name("interpreter.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=self.home,
                env=self.env,
                start_new_session=True,
            )
        print(json.dumps(textwrap.dedent(code)), file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], TIMEOUT)[0], f"no end to {code}"
        return json.loads(self._process.stdout.readline())

    def run(self, code: str) -> None:
        self._repr(code)

    def value(self, code: str):
        """The value of the code's last line, which has to be a literal."""
        return ast.literal_eval(self._repr(code))

    def error(self, code: str) -> str | None:
        """The name of the exception that the code raises."""
        return self.outcome(code).get("type")

    def _repr(self, code: str) -> str:
        outcome = self.outcome(code)
        assert "value" in outcome, outcome["traceback"]
        return outcome["value"]

    def shell(self, command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.home,
            env=self.env,
            timeout=TIMEOUT,
        )

    def listed(self, *, refused: bool = False) -> list[tuple[str, str, str]]:
        writes = remote.held_back(self.folder)
        return [(w.service, w.action, w.target) for w in writes if w.refused == refused]

    def end(self) -> None:
        if self._process is not None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()


class Pair:
    """The same script twice: as the user would run it, and rehearsed. Each has its own cloud."""

    def __init__(self, control: MockCloud, plain: Script, cloud: MockCloud, guarded: Script):
        self.control, self.plain = control, plain
        self.cloud, self.guarded = cloud, guarded

    def run(self, code: str) -> None:
        self.plain.run(code)
        self.guarded.run(code)

    def _show_that_it_writes(self, code: str) -> None:
        self.control.writes.clear()
        outcome = self.plain.outcome(code)
        assert self.control.writes, f"the control wrote nothing: {outcome}"

    def assert_held(self, code: str, *entry: str) -> None:
        self._show_that_it_writes(code)
        self.guarded.run(code)
        assert self.cloud.writes == []
        assert entry in self.guarded.listed()

    def assert_refused(self, code: str, *entry: str) -> None:
        self._show_that_it_writes(code)
        outcome = self.guarded.outcome(code)
        assert outcome.get("type") == "RemoteWriteRefused", outcome
        assert self.cloud.writes == []
        assert entry in self.guarded.listed(refused=True)

    def assert_reads(self, code: str, expected) -> None:
        assert self.plain.value(code) == expected
        assert self.guarded.value(code) == expected
