"""Runs HLO text on the virtual TPU and on XLA's CPU backend, from one JAX process.

conftest.py starts it under `tpuready check`, so programs take the whole way: plugin, socket,
parser, evaluator. Requests and answers are pickles over the loopback port on the command line.
"""

import re
import sys
from multiprocessing.connection import Client

import jax
import numpy as np
from jax._src import compiler, xla_bridge
from jaxlib import _hlo, _jax, xla_client

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 8)


def proto_of(text):
    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def compile_for(platform, text, replicas, partitions):
    backend = xla_bridge.get_backend(platform)
    devices = backend.devices()[: replicas * partitions]
    ids = np.arange(len(devices)).reshape(replicas, partitions)
    options = compiler.get_compile_options(replicas, partitions, ids)
    options.executable_build_options.use_spmd_partitioning = False
    options.executable_build_options.use_shardy_partitioner = False
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    if platform == "tpu":
        # The text's own instructions, not what a round trip through MLIR leaves of them.
        options.executable_build_options.fdo_profile = proto_of(text)
    # JAX compiles only MLIR, which lacks these two. Like them, a reshape gives its first operand.
    text = re.sub(r" (?:copy|add-dependency)\((\w+).*\)", r" reshape(\1)", text)
    module = _jax.mlir.hlo_to_stablehlo(proto_of(text))
    return backend.compile_and_load(module, xla_client.DeviceList(tuple(devices)), options), devices


def run(platform, text, arguments, replicas, partitions):
    """`arguments` and the result hold, for each array, a list with one for each core."""
    executable, devices = compile_for(platform, text, replicas, partitions)
    mesh = jax.sharding.Mesh(np.array(devices), ("cores",))
    everywhere = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    placed = [
        jax.make_array_from_single_device_arrays(
            copies[0].shape, everywhere, list(map(jax.device_put, copies, devices))
        )
        for copies in arguments
    ]
    results = executable.execute_sharded(placed).disassemble_into_single_device_arrays()
    return [[np.array(copy) for copy in copies] for copies in results]


with Client(("127.0.0.1", int(sys.argv[1]))) as connection:
    while request := connection.recv():
        try:
            connection.send(run(*request))
        except Exception as error:
            connection.send(RuntimeError(f"{request[0]}: {error}\n{request[1]}"))
