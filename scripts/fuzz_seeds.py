"""Writes real HLO programs into a folder, for the fuzzer to start from."""

import os
import sys
from pathlib import Path

os.environ.update(TPU_SKIP_MDS_QUERY="1", JAX_PLATFORMS="cpu")

import jax
import jax.numpy as jnp
from jaxlib import _hlo

FUNCTIONS = {
    "softmax": lambda x: jax.nn.softmax(x @ x.T).argmax(-1),
    "indexing": lambda x: x.at[jnp.array([1, 0])].add(x[jnp.array([2, 2])])[::2],
    "windows": lambda x: jnp.pad(x, 1).cumsum(0).sort(),
    "control": lambda x: jax.lax.fori_loop(0, 3, lambda i, v: jax.lax.cond(i, jnp.sin, abs, v), x),
}

COLLECTIVES = """
HloModule collectives, buffer_donor={(0, {})}
ENTRY main {
  x = f32[8] parameter(0)
  table = (s32[2,2]{0,1}, pred[]) constant(({{1,2},{3,4}}, true))
  listed = f32[16] all-gather(x), dimensions={0}, replica_groups={{0,1},{2,3}}
  counted = f32[16] all-gather(x), dimensions={0}, replica_groups=[2,2]<=[2,2]T(1,0)
  mesh = f32[16] all-gather(x), dimensions={0}, replica_groups=mesh['a'=4,'b'=2] {'a':(2)2}
  ROOT moved = f32[8] collective-permute(x), source_target_pairs={{0,1}}
}
"""


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    modules = {
        name: jax.jit(function).lower(jnp.ones((3, 3))).compiler_ir("hlo")
        for name, function in FUNCTIONS.items()
    }
    modules["collectives"] = _hlo.hlo_module_from_text(COLLECTIVES)
    for name, module in modules.items():
        (folder / name).write_bytes(module.as_serialized_hlo_module_proto())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
