import pytest

from d2gcn_pl.errors import InputError
from d2gcn_pl.negatives import DPPSampler
from d2gcn_pl.negatives.spec import from_spec, to_spec


def test_a_sampler_survives_as_plain_data():
    sampler = DPPSampler("dfs", 20, 3, 7, fixed_size=False)
    assert to_spec(sampler)["class_path"] == "d2gcn_pl.negatives.DPPSampler"
    assert vars(from_spec(to_spec(sampler))) == vars(sampler)


@pytest.mark.parametrize("path", ["os.mkdir", "pathlib.Path", "no.such", "x"])
def test_nothing_but_a_sampler_is_called(path, tmp_path):
    with pytest.raises(InputError, match=r"is not a Sampler|cannot be imported"):
        from_spec({"class_path": path, "init_args": {"path": str(tmp_path / "made")}})
    assert not list(tmp_path.iterdir())
