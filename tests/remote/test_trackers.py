import pytest
from remote.mock_cloud import REAL, REAL_RUN


@pytest.fixture(scope="module")
def pair(new_pair):
    pair = new_pair("")
    # ClearML can hang itself by forking its reporter while another thread starts a command.
    for script in (pair.plain, pair.guarded):
        (script.home / "clearml.conf").write_text("sdk.development.report_use_subprocess: false")
    return pair


def test_wandb_runs_offline_even_when_told_to_be_online(pair):
    code = """
        import wandb
        with wandb.init(project="bert", mode="online", settings={"mode": "online"}) as run:
            run.log({"loss": 1})
            run.log_artifact("made/weights")
    """
    pair.assert_held(code, "wandb", "log run", "bert")


def test_the_wandb_api_reads_but_does_not_change(pair):
    pair.assert_reads("import wandb\nwandb.Api().default_entity", "me")
    change = "wandb.Api().create_project('new', 'me')"
    pair.assert_refused(change, "wandb", "change through the API", "graphql_request")


def test_an_offline_wandb_run_cannot_use_artifacts_and_says_why(pair):
    code = "import wandb\nwith wandb.init() as run: run.use_artifact('data:v1')"
    assert pair.guarded.error(code) == "RemoteWriteRefused"


def test_mlflow_logs_to_a_folder_and_reads_back(pair):
    code = """
        import mlflow
        mlflow.set_tracking_uri(URL.replace("//", "//me:password@"))
        with mlflow.start_run() as run:
            mlflow.log_metric("loss", 1)
            mlflow.log_artifact("made/weights")
    """
    pair.assert_held(code, "mlflow", "log run", pair.cloud.url)
    assert pair.guarded.value("mlflow.get_run(run.info.run_id).data.metrics") == {"loss": 1}


def test_a_real_mlflow_run_is_read_but_not_resumed(pair):
    pair.run("import mlflow\nmlflow.set_tracking_uri(URL)")
    download = f"mlflow.artifacts.download_artifacts(run_id={REAL_RUN!r}, artifact_path='weights')"
    pair.assert_reads(f"open({download}, 'rb').read()", REAL)
    pair.assert_refused(f"mlflow.start_run({REAL_RUN!r})", "mlflow", "resume run", pair.cloud.url)


@pytest.mark.parametrize(
    ("tracker", "code"),
    [
        (
            "comet_ml",
            "run = comet_ml.start(project_name='me/bert'); run.log_metric('a', 1); run.end()",
        ),
        ("neptune", "run = neptune.init_run(project='me/bert'); run['a'] = 1; run.stop()"),
        ("clearml", "run = clearml.Task.init(project_name='me/bert', task_name='a'); run.close()"),
    ],
    ids=["comet", "neptune", "clearml"],
)
def test_a_tracker_obeys_its_offline_switch(pair, tracker, code):
    """The mock cannot log these in, so the control shows only that they call the service."""
    pair.control.request_count = pair.cloud.request_count = 0
    pair.plain.outcome(f"import {tracker}\n{code}")
    refused = pair.guarded.listed(refused=True)
    pair.guarded.run(f"import {tracker}\n{code}")
    assert pair.control.request_count > pair.cloud.request_count == 0
    assert (tracker, "log run", "me/bert") in pair.guarded.listed()
    assert pair.guarded.listed(refused=True) == refused


def test_clearml_put_back_online_meets_the_backstop(pair):
    pair.guarded.outcome("""
        import clearml
        clearml.Task.set_offline(False)
        clearml.backend_api.Session(http_retries_config={"total": 0})
    """)
    assert ("http", "POST", pair.cloud.address) in pair.guarded.listed(refused=True)
