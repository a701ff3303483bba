import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import platformdirs
import pytest
from torch_geometric.datasets import Flickr

from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.errors import InputError
from tests.data.named import raw

PHOTO = "/amazon_electronics_photo.npz"


@pytest.fixture
def publish(server, tmp_path):
    """Put a set's files on the server, as its host lays them out."""

    def publish(name):
        paths = raw.write_raw(name, tmp_path / "host")
        if name == "Flickr":
            ids = Flickr.adj_full_id, Flickr.feats_id, Flickr.class_map_id, Flickr.role_id
            addresses = [f"/drive?id={drive_id}&confirm=t" for drive_id in ids]
        else:
            addresses = [f"/{path.name}" for path in paths]
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            members.writestr("../outside.txt", "never extracted")
            for address, path in zip(addresses, paths, strict=True):
                server.files[address] = path.read_bytes()
                members.write(path, path.relative_to(tmp_path / "host"))
        server.files[f"/{name.lower().removeprefix('ogbn-')}.zip"] = archive.getvalue()

    return publish


def files_in(root):
    found = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(root) for path in found}


@pytest.mark.parametrize(
    "name", ["Photo", "CS", "DBLP", "questions", "ogbn-arxiv", "Reddit", "Flickr"]
)
def test_a_set_is_downloaded_once(name, publish, server, tmp_path):
    publish(name)
    with ThreadPoolExecutor(3) as pool:
        graphs = list(pool.map(load_graph, [Source(name, str(tmp_path / "root"))] * 3))
    assert all(graph.x.tolist() == raw.X.tolist() for graph in graphs)
    assert len(server.requests) == (4 if name == "Flickr" else 1)
    assert files_in(tmp_path / "root") == files_in(tmp_path / "host")


def test_planetoid_is_downloaded(server, real_data, tmp_path):
    server.files = {f"/{f.name}": f.read_bytes() for f in (real_data / "Cora/raw").iterdir()}
    assert load_graph(Source("cora", str(tmp_path))).num_nodes == 2708


def test_only_missing_files_are_fetched(publish, server, tmp_path):
    publish("Flickr")
    (tmp_path / "host/Flickr/raw/role.json").unlink()
    load_graph(Source("Flickr", str(tmp_path / "host")))
    assert server.requests == [f"/drive?id={Flickr.role_id}&confirm=t"]


def test_the_default_root_is_the_users_data_folder(publish, tmp_path, monkeypatch):
    publish("Photo")
    monkeypatch.setattr(platformdirs, "user_data_dir", lambda _: str(tmp_path / "data"))
    load_graph(Source("Photo"))
    assert files_in(tmp_path / "data") == files_in(tmp_path / "host")


@pytest.mark.parametrize(
    ("name", "fault", "reason"),
    [
        ("Photo", {"files": {}}, "404"),
        ("Photo", {"cut_at": 100}, "100 bytes read"),
        ("Photo", {"cut_at": 100, "sends_length": False}, "not a zip file"),
        ("Photo", {"files": {PHOTO: b"<html>Sign in to the network</html>"}}, "failed"),
        ("Flickr", {"cut_at": 100}, "100 bytes read"),
        ("Reddit", {"files": {"/reddit.zip": b"PK\5\6" + bytes(18)}}, "has no reddit_data"),
        ("ogbn-arxiv", {"cut_at": 300, "sends_length": False}, "not a zip file"),
    ],
)
def test_a_failure_leaves_nothing_behind(name, fault, reason, publish, server, tmp_path):
    publish(name)
    source = Source(name, str(tmp_path / "root"))
    with pytest.MonkeyPatch.context() as patch:
        for setting, value in fault.items():
            patch.setattr(server, setting, value)
        with pytest.raises(InputError, match=f"Downloading {name} from http.*{reason}.*try again"):
            load_graph(source)
    assert files_in(tmp_path / "root") == set()
    assert load_graph(source).num_nodes == 5


def test_an_unwritable_root_is_reported(tmp_path):
    (tmp_path / "root").write_text("a file, so no folder can be made here")
    with pytest.raises(InputError, match=r"set data\.root"):
        load_graph(Source("Photo", str(tmp_path / "root")))
