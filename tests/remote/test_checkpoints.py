"""Libraries that reach buckets from C++: TensorFlow's ops, profilers, Arrow, TensorStore, Orbax."""

import pytest
from remote.mock_cloud import REAL

PREAMBLE = """
import jax, numpy as np, orbax.checkpoint as ocp, tensorflow as tf, tensorstore as ts
def zarr(name): return {"driver": "zarr", "kvstore": f"gs://bucket/{name}/"}
keys = ts.KvStore.open("gs://bucket/").result()
"""

ORBAX = """
options = ocp.CheckpointManagerOptions(max_to_keep=2)
with ocp.CheckpointManager("gs://bucket/{}", options=options) as manager:
    for step in range(3):
        manager.save(step, args=ocp.args.StandardSave({{"weights": np.full(2, step)}}))
"""
ORBAX_RESTORE = """
with ocp.CheckpointManager("gs://bucket/{}") as manager:
    state = manager.restore(2, args=ocp.args.StandardRestore())
manager.all_steps(), state["weights"].tolist()
"""


@pytest.fixture(scope="module")
def pair(new_pair):
    return new_pair(PREAMBLE)


def test_orbax_saves_prunes_and_restores_through_gfile(pair):
    pair.assert_held(ORBAX.format("run"), "gs", "delete", "gs://bucket/run/0")
    assert pair.guarded.value(ORBAX_RESTORE.format("run")) == ([1, 2], [2, 2])


def test_orbax_saves_prunes_and_restores_through_fsspec(pair):
    pair.run("from etils.epath import gpath\ngpath._is_tf_installed = lambda: False")
    pair.assert_held(ORBAX.format("other"), "gs", "delete", "gs://bucket/other/0")
    assert pair.guarded.value(ORBAX_RESTORE.format("other")) == ([1, 2], [2, 2])


def test_real_arrays_and_keys_are_read(pair):
    pair.guarded.run("keys['array/notes'] = b'beside the array'")
    pair.assert_reads("ts.open(zarr('array')).result().read().result().tobytes()", REAL)
    pair.assert_reads("keys['real/a']", REAL)


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("option", "zarr('option'), create=True"),
        ("member", "zarr('member') | {'create': True}"),
        ("mode", "ts.Spec(zarr('mode')), open_mode=ts.OpenMode(create=True)"),
        ("apart", "{'driver': 'zarr'}, kvstore=ts.KvStore.Spec('gs://bucket/apart/'), create=True"),
    ],
)
def test_a_new_array_is_held_and_read_back(pair, name, spec):
    code = f"ts.open({spec}, dtype=ts.int8, shape=[2]).result()[:] = 7"
    pair.assert_held(code, "gs", "write", f"gs://bucket/{name}/")
    assert pair.guarded.value(f"ts.open(zarr({name!r})).result().read().result().tolist()") == [
        7,
        7,
    ]


def test_a_change_to_a_real_array_is_refused(pair):
    change = "ts.open(zarr('array')).result()[:] = 7"
    pair.assert_refused(change, "gs", "change in place", "gs://bucket/array/")


def test_a_view_of_a_real_array_cannot_write_either(pair):
    assert pair.guarded.error("ts.stack([ts.open(zarr('array')).result()])[:] = 7") == "ValueError"


def test_keys_are_held_and_read_back(pair):
    pair.assert_held("keys.write('key', b'new').result()", "gs", "write", "gs://bucket/key")
    pair.assert_held("del keys['deleted']", "gs", "delete", "gs://bucket/deleted")
    assert pair.guarded.value("keys['key'], keys.read('deleted').result().state") == (
        b"new",
        "missing",
    )


def test_deleting_a_range_of_real_keys_is_refused(pair):
    delete = "keys.delete_range(ts.KvStore.KeyRange('real/', 'real0')).result()"
    pair.assert_refused(delete, "gs", "change in place", "gs://bucket/")


def test_local_arrays_are_left_alone(pair):
    before = pair.guarded.listed()
    code = """
        spec = {"driver": "zarr", "kvstore": f"file://{os.getcwd()}/local/"}
        ts.open(spec, create=True, dtype=ts.int8, shape=[1]).result()[:] = 3
        ts.open(spec).result().read().result().tolist(), os.path.exists("local/0")
    """
    pair.assert_reads(code, ([3], True))
    assert pair.guarded.listed() == before


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("text", "tf.io.write_file(url, 'made up')"),
        ("tensor", "tf.io.write_file(tf.constant(url), 'made up')"),
        ("logs", "with tf.summary.create_file_writer(url).as_default(): tf.summary.flush()"),
        ("records", "with tf.io.TFRecordWriter(url) as writer: writer.write(b'made up')"),
        ("variables", "tf.train.Checkpoint(step=tf.Variable(1)).write(url)"),
        ("profile", "with tf.profiler.experimental.Profile(url): tf.ones(1)"),
        ("trace", "with jax.profiler.trace(url): jax.numpy.ones(1)"),
        ("model", "tf.saved_model.save(tf.Module(), url)"),
        ("dataset", "tf.data.Dataset.range(2).save(url)"),
    ],
)
def test_native_writers_are_held(pair, name, code):
    pair.run(f"url = 'gs://bucket/{name}'")
    pair.assert_held(code, "gs", "write", f"gs://bucket/{name}")
    assert pair.guarded.value("tf.io.gfile.glob(url + '*')") != []


def test_a_path_that_only_the_graph_knows_is_held(pair):
    pair.guarded.run("""
        @tf.function(autograph=False)
        def save(url): tf.io.write_file(url, "made up")
        save(tf.constant("gs://bucket/graph"))
    """)
    assert pair.guarded.value("tf.io.gfile.GFile('gs://bucket/graph').read()") == "made up"


def test_tensorflow_ops_read_real_objects(pair):
    pair.assert_reads("tf.io.read_file('gs://bucket/real/a').numpy()", REAL)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_pandas_table_is_held_and_read_back(pair, form):
    # Arrow needs no credentials for this spelling.
    url = f"gs://{'anonymous@' * (form == 'parquet')}bucket/table.{form}"
    code = f"import pandas\npandas.DataFrame({{'a': [1]}}).to_{form}({url!r})"
    pair.assert_held(code, "gs", "write", f"gs://bucket/table.{form}")
    assert pair.guarded.value(f"pandas.read_{form}({url!r})['a'].tolist()") == [1]
