"""The libraries that training scripts save with, each over a real file."""

import pytest
from sandbox.harness import python, run

from tpuready.sandbox import Sandbox

SAVERS = {
    "safetensors": """
        import numpy as np, safetensors.numpy as st
        st.save_file({"w": np.arange(4)}, "model.pt")
        print(st.load_file("latest")["w"].sum())
    """,
    "memmap": """
        import numpy as np
        np.memmap("model.pt", mode="r+")[:] = [1] * 6 + [0] * 6
        print(np.fromfile("model.pt", np.uint8).sum())
    """,
    "sqlite": """
        import sqlite3
        open("model.pt", "w").close()
        writer = sqlite3.connect("model.pt")
        writer.executescript("pragma journal_mode=wal; create table t(x); insert into t values(6)")
        print(*sqlite3.connect("latest").execute("select x from t").fetchone())
    """,
    "shutil and tarfile": """
        import pathlib, shutil, tarfile
        shutil.copytree("data", "empty", dirs_exist_ok=True)
        with tarfile.open("model.pt", "w:gz") as archive:
            archive.add("data")
            archive.add("empty")
        shutil.rmtree("data")
        shutil.unpack_archive("model.pt", "out", "gztar")
        shutil.move("out", "data")
        print(sum(path.is_file() for path in pathlib.Path("data").rglob("*")))
    """,
    "torch with loader workers": """
        import torch
        loader = torch.utils.data.DataLoader(torch.arange(4), num_workers=2)
        torch.save(sum(loader), "model.pt")
        print(torch.load("latest", mmap=True).item())
    """,
}


@pytest.mark.parametrize("saver", SAVERS)
def test_a_saver_reads_back_what_it_wrote(saver: str, box: Sandbox) -> None:
    assert run(box, python(SAVERS[saver])).splitlines()[-1] == "6"
    overwritten = [change.path for change in box.changes() if change.action == "overwritten"]
    assert [path.rpartition("/")[2] for path in overwritten] == ["model.pt"]
