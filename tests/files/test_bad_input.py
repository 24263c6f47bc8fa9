"""Damaged archives, and paths and names that no file can hold."""

import io
import zipfile

import pytest
import torch

import popgen
from popgen.loading.files import load_archive


def test_damage_to_any_member_of_an_archive_is_refused(tmp_path):
    path = tmp_path / "model.pt2"
    torch.export.save(torch.export.export(torch.nn.Linear(4, 4), (torch.ones(1, 4),)), path)
    load_archive(str(path))
    whole, archive = path.read_bytes(), zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    for member in archive.infolist():
        start = member.header_offset
        content = start + 30 + sum(int.from_bytes(whole[start + at : start + at + 2], "little") for at in (26, 28))
        for position in (start, content):
            path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x40]) + whole[position + 1 :])
            with pytest.raises(popgen.PopgenError, match=r"model\.pt2 is damaged"):
                load_archive(str(path))


@pytest.mark.parametrize("odd", ["a\0b", "a\ud800"], ids=["nul", "surrogate"])
@pytest.mark.parametrize("keyword", ["f", "specs", "target", "input_names", "output_names", "dynamic_shapes"])
def test_an_impossible_path_or_name_is_refused(keyword, odd):
    given = ({0: odd},) if keyword == "dynamic_shapes" else [odd] if keyword.endswith("names") else odd
    with pytest.raises(popgen.PopgenError, match="cannot hold") as caught:
        popgen.export(torch.nn.ReLU(), (torch.ones(2),), **{keyword: given})
    assert str(caught.value).isprintable() and not isinstance(caught.value, popgen.InternalError)


def test_layers_with_such_names_export_under_escapes():
    model = torch.nn.Sequential()
    for name in ("a\ud800", "a\\ud800", "a\0b"):
        model.add_module(name, torch.nn.Linear(2, 2))
    weights = popgen.export(model, (torch.ones(1, 2),), verify=True).model_proto.graph.initializer
    assert len({weight.name for weight in weights if weight.name.isprintable()}) == 6
