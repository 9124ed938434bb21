"""Models in ORT format and EPContext models: how they are read, found and moved."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.cache import Cache
from modeltests.common.errors import CaseError, DamagedFile
from modeltests.containers.mounts import folders_of
from modeltests.runner.fingerprints import content_of
from modeltests.runner.ray import transfer
from modeltests.suites import model_file
from modeltests.suites.catalogue import open_suites
from modeltests.suites.copying import copy_model
from modeltests.suites.data.data_sets import read_signature
from modeltests.suites.discovery import folders
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Drawer
from modeltests.suites.inputs.recipes import usual
from modeltests.suites.workspace import Workspace
from modeltests.worker.opening import open_for
from tests.support.compiled import write_context, write_ort
from tests.support.models import DOUBLE, X, good, write_case, write_files

LOOKS_UP = """g (int64[batch,3] ids, float scale, seq(float[2]) items) => (float[batch,3,2] y, int64 count)
    <float[5,2] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    rows = Gather <axis=0> (table, ids)
    y = Mul(rows, scale)
    count = SequenceLength(items)
}"""


def add_data(folder):
    for role, value in (("input", X), ("output", 2 * X)):
        write_files(folder, role, [value])


def found(suite):
    cases, unused = folders.survey(suite, "suite")
    assert not unused and not any(case.problem or case.unread for case in cases), (unused, cases)
    return {case.id: (len(case.data_sets), case.original and case.original.name) for case in cases}


def listed(tmp_path, *entries):
    (path := tmp_path / "list.json").write_text(json.dumps(entries))
    (opened,) = open_suites([str(path)], [], Workspace(tmp_path, Cache(tmp_path / "cache")))
    return opened.obtain(opened.cases)


def test_a_model_in_ort_format_has_its_originals_ports_and_draws(tmp_path):
    plain, ort = write_case(tmp_path, LOOKS_UP) / "model.onnx", write_ort(tmp_path / "model.ort", LOOKS_UP)
    assert read_signature(ort) == read_signature(plain)
    assert (model_file.opset(ort), model_file.port_names(ort)) == (17, ({"ids", "scale", "items"}, {"y", "count"}))
    ours, theirs = (Drawer.of(path, Choices()).draw(usual(0)[0]) for path in (ort, plain))
    assert ours.described == theirs.described and ours.inputs["ids"].max() < 5


def test_a_damaged_model_in_ort_format_is_named(tmp_path):
    whole = (path := write_ort(tmp_path / "net.ort")).read_bytes()
    onnx_file = (write_case(tmp_path) / "model.onnx").read_bytes()
    for content in (b"", whole[:200], whole[:8] + b"\xff" * len(whole), onnx_file):
        path.write_bytes(content)
        with pytest.raises(DamagedFile, match=r"net\.ort: not a model in ORT format"):
            read_signature(path)
        assert model_file.port_names(path) == (set(), set())
    path.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(DamagedFile, match="git lfs pull"):
        read_signature(path)


def test_a_model_in_ort_format_shares_its_originals_data_or_has_its_own(suite):
    good(suite / "pair")
    write_case(suite / "bare", name="net.onnx")
    add_data(suite / "lone/test_data_set_0")
    add_data(suite / "flat")
    for name in ("pair/model.ort", "pair/model.with_runtime_opt.ort", "bare/net.ort", "lone/model.ort", "flat/a.ort"):
        write_ort(suite / name)
    assert found(suite) == {
        "bare/net": (0, None),
        "bare/net.ort": (0, "net.onnx"),
        "flat/a.ort": (1, None),
        "lone/model.ort": (1, None),
        "pair": (1, None),
        "pair/model.ort": (1, "model.onnx"),
        "pair/model.with_runtime_opt.ort": (1, "model.onnx"),
    }
    assert not any(case.reduced for case in folders.scan(suite, "suite"))
    alone = folders.single(suite / "pair/model.ort")
    assert (alone.suite, alone.id, len(alone.data_sets), alone.reduced) == ("pair", "model.ort", 1, False)


@pytest.mark.parametrize("model", ["a/model.onnx", "a/onnx/model.onnx", "model.onnx"])
@pytest.mark.parametrize("ort", ["a/model.ort", "a/mobile/model.ort", "model.ort", "other.ort", "a/mobile/other.ort"])
def test_a_model_in_ort_format_changes_nothing_for_an_onnx_model(suite, model, ort):
    write_case((suite / model).parent)
    add_data(suite / "a/test_data_set_0")
    (before,) = folders.scan(suite, "suite")
    (suite / ort).parent.mkdir(exist_ok=True)
    (suite / ort).touch()
    after = {case.id: case for case in folders.scan(suite, "suite")}
    owns_the_data = (model, ort) == ("model.onnx", "a/mobile/other.ort")  # it is nearer, and no variant
    assert after.keys() == {before.id, ort} and before.data_sets
    assert after[before.id] == (replace(before, data_sets=()) if owns_the_data else before)


def test_only_a_real_ep_context_model_has_an_original(suite):
    write_context(good(suite / "real", name="net.onnx") / "net_ctx.onnx", side_file="engines/net.engine")
    for name in ("long.onnx", "long_ctx.onnx"):
        write_case(suite / "named", name=name)
    assert found(suite) == {
        "named/long": (0, None),
        "named/long_ctx": (0, None),
        "real/net": (1, None),
        "real/net_ctx": (1, "net.onnx"),
    }
    assert [case.id for case in folders.scan(suite, "suite") if case.shares_data] == ["real/net_ctx"]


def test_a_runtime_that_is_not_onnx_runtime_is_given_no_compiled_model(tmp_path):
    request = SessionRequest(write_ort(tmp_path / "net.ort"), TARGETS["trt-native"], tmp_path)
    with pytest.raises(CaseError, match="cannot be run without ONNX Runtime"):
        open_for(request, read_signature(request.model), list)


def test_side_files_and_the_original_count_for_the_hash_and_travel(suite, tmp_path):
    model = write_context(suite / "net_ctx.onnx", side_file="parts/net.bin")
    original = write_case(tmp_path / "elsewhere") / "model.onnx"
    (case,) = listed(tmp_path, {"model_name": "n", "model_path": str(model), "original_path": "elsewhere/model.onnx"})
    assert {suite / "parts", original.parent} <= folders_of(case)
    assert read_signature(copy_model(model, tmp_path / "copy")).inputs
    for parcel in transfer.pack([case]):
        transfer.unpack(parcel, tmp_path / "node")
    hashes = [content_of(transfer.moved(case, tmp_path / "node"), None), content_of(case, None)]
    for changed in (suite / "parts/net.bin", original):
        changed.write_bytes(changed.read_bytes().replace(b"Add", b"Mul"))
        hashes.append(content_of(case, None))
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3
    (suite / "parts/net.bin").unlink()
    with pytest.raises(DamagedFile, match=r"net\.bin: this side file is missing"):
        read_signature(model)


@pytest.mark.parametrize("attributes", [{"embed_mode": 1}, {"main_context": 0}])
def test_a_node_that_is_embedded_or_not_the_main_one_has_no_side_file(suite, attributes):
    assert model_file.external_files(write_context(suite / "net_ctx.onnx", **attributes)) == ()


def test_a_list_names_a_missing_original(suite, tmp_path):
    entry = {"model_name": "n", "model_path": str(write_ort(suite / "net.ort")), "original_path": "gone.onnx"}
    assert "original_path: no file" in listed(tmp_path, entry)[0].problem


def test_a_download_may_be_in_ort_format_and_an_archive_still_means_its_onnx_model(suite, tmp_path):
    ort = write_ort(good(suite) / "model.ort", DOUBLE)
    archive = tmp_path / shutil.make_archive(tmp_path / "both", "zip", suite)

    def entry(name, path, **more):
        return {
            "model_name": name,
            "url": path.as_uri(),
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        } | more

    cases = listed(tmp_path, entry("a", ort), entry("b", archive), entry("c", archive, model_path="model.ort"))
    assert [(case.model.name, bool(case.original), case.problem) for case in cases] == [
        ("model.ort", False, ""),
        ("model.onnx", False, ""),
        ("model.ort", True, ""),
    ]
    assert content_of(cases[2], None) == content_of(replace(cases[2], original=None), None)  # as before the download
