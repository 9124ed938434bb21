import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from modeltests.common.cache import Cache
from modeltests.common.errors import UserError
from modeltests.suites.catalogue import open_suites
from modeltests.suites.discovery import folders
from modeltests.suites.downloads import archives
from modeltests.suites.workspace import Workspace
from tests.support.models import DOUBLE, X, good, write_case, write_files


@pytest.fixture
def find(tmp_path):
    (tmp_path / "scratch").mkdir()
    stores = Workspace(tmp_path / "scratch", Cache(tmp_path / "cache"))
    return lambda spec, *globs: {case.id: case for case in open_suites([str(spec)], globs, stores)[0].cases}


def test_case_ids(find, suite):
    good(suite)
    good(suite / "vision/squeezenet1.1-7")
    good(suite / "text", name="Bert.ONNX")
    assert set(find(suite)) == {"suite", "vision/squeezenet1.1-7", "text/Bert"}
    assert list(find(suite, "VIS*-7")) == ["vision/squeezenet1.1-7"]
    with pytest.raises(UserError, match="-k squeezenet matches no case"):
        find(suite, "squeezenet")
    assert list(find(suite / "vision/squeezenet1.1-7/model.onnx")) == ["squeezenet1.1-7"]
    assert len(find(suite / "text/Bert.ONNX")["Bert"].data_sets) == 1


def test_two_cases_with_one_id_are_refused(find, suite):
    good(suite / "a/net")
    write_case(suite / "a", name="net.onnx")
    with pytest.raises(UserError, match="have the id 'a/net'"):
        find(suite)


def test_data_sets_are_in_numeric_order_and_junk_is_ignored(find, suite):
    write_case(suite / "net", DOUBLE, *[([X], [X])] * 12)
    for junk in ("._model.onnx", "._test_data_set_0", "test_data_set_0/._input_0.pb"):
        (suite / "net" / junk).write_text("junk")
    (case,) = find(suite).values()
    assert [folder.name for folder in case.data_sets] == [f"test_data_set_{number}" for number in range(12)]
    assert len(case.data_files()) == 24


def test_data_is_found_above_below_or_beside_its_model(find, suite):
    write_case(suite / "above/model")
    write_files(suite / "above/test_data_set_0", "input", [X])
    write_case(suite / "below")
    write_files(suite / "below/test_data/first", "input", [X])
    write_files(write_case(suite / "flat"), "input", [X])
    found = {name: (len(case.data_sets), case.problem) for name, case in find(suite).items()}
    assert found == {"above/model": (1, ""), "below": (1, ""), "flat": (1, "")}


def test_data_that_cannot_be_used_is_never_passed_over(find, suite):
    (good(suite / "lost") / "model.onnx").unlink()
    write_case(good(suite / "two", name="a.onnx"), name="b.onnx")
    np.savez(write_case(suite / "numpy") / "test_data_0.npz", inputs=np.array([X, None], object))
    (good(suite / "link") / "test_data_set_1").symlink_to("nowhere")
    problems = {name: case.problem for name, case in find(suite).items()}
    assert "test data with no model" in problems["lost"]
    assert "two/a.onnx, two/b.onnx" in problems["two/a"]
    assert "test_data_0.npz" in problems["numpy"]
    assert "cannot be reached" in problems["link"]
    assert "cannot be reached" in find(suite / "link/model.onnx")["link"].problem


def test_links_are_followed_but_not_in_a_circle(find, suite, tmp_path):
    (suite / "linked").symlink_to(good(tmp_path / "elsewhere"))
    (suite / "circle").symlink_to(suite)
    assert list(find(suite)) == ["linked"]


def test_a_model_list_of_format_1_still_opens(find, suite):
    good(suite / "models/one")
    good(suite / "models/two", name="net.onnx")
    cases = find(shutil.copy(Path(__file__).parents[1] / "samples/model-list-1.json", suite))
    assert {name: len(case.data_sets) for name, case in cases.items()} == {"first": 1, "second": 1}
    assert (len(cases["second"].fp16.data_sets), len(cases["second"].options)) == (1, 2)


def test_a_wrong_path_in_a_list_is_that_models_problem(find, suite):
    good(suite / "one")
    entries = [
        {"model_name": "fine", "model_path": "one\\model.onnx"},
        {"model_name": "no-model", "model_path": "absent.onnx"},
        {"model_name": "no-data", "model_path": "one/model.onnx", "test_data_path": "absent"},
    ]
    (suite / "list.json").write_text(json.dumps(entries))
    cases = find(suite / "list.json")
    assert not cases["fine"].problem
    assert "[1].model_path" in cases["no-model"].problem
    assert "[2].test_data_path" in cases["no-data"].problem


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_a_suite(find, suite, tmp_path, kind):
    good(suite / "net")
    assert len(find(shutil.make_archive(tmp_path / "models", kind, suite))["net"].data_sets) == 1


@pytest.mark.parametrize(("name", "kind"), [("../../escaped", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_nothing_leaves_an_archives_folder(find, tmp_path, name, kind):
    with tarfile.open(tmp_path / "bad.tar.gz", "w:gz") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, str(tmp_path)
        tar.addfile(member, io.BytesIO())
    assert "not a plain file inside" in find(tmp_path / "bad.tar.gz")["bad"].problem
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("limit", ["MOST_FILES", "MOST_BYTES"])
def test_an_archive_has_limits(find, suite, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 2)
    assert "holds more than" in find(shutil.make_archive(tmp_path / "big", "gztar", good(suite)))["big"].problem


@pytest.mark.parametrize(("spec", "words"), [("absent", "no such folder"), ("many-models", "MODELTESTS_MANY_MODELS")])
def test_an_unknown_suite_says_what_to_do(find, spec, words):
    with pytest.raises(UserError, match=words):
        find(spec)


def test_a_broken_link_with_a_dot_in_its_name_is_reported(find, suite):
    (good(suite) / "squeezenet1.1-7").symlink_to("nowhere")
    assert "broken link" in find(suite)["squeezenet1.1-7"].problem


@pytest.mark.parametrize(
    "stray",
    [
        "set/expected_0.pb",
        "set/outputs/output_0.pb",
        "set/output_0.pb.gz",
        "test_data_set_1.tar.gz",
        "set/output_1.txt",
        "set/expected_0.bin",
        "expected.npy",
        "golden/y.npy",
    ],
)
def test_unread_data_is_an_error_in_place_of_stored_outputs_and_a_warning_beside_them(find, suite, stray):
    for name, outputs in (("without", []), ("with", [X])):
        path = write_case(suite / name, DOUBLE, ([X], outputs)) / stray.replace("set/", "test_data_set_0/")
        path.parent.mkdir(exist_ok=True)
        path.touch()
    cases = find(suite)
    assert "is not read" in cases["without"].problem and not cases["with"].problem
    assert cases["with"].unread


def test_a_single_file_finds_the_data_that_its_folder_would(find, suite):
    write_files(write_case(suite / "a") / "data/test_data_set_0", "input", [X])
    write_files(write_case(suite / "b/onnx").parent / "test_data_set_0", "input", [X])
    assert find(suite / "a/model.onnx")["a"].data_sets and find(suite / "b/onnx/model.onnx")["b"].data_sets


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_that_was_edited_on_windows_reads_the_same(find, suite, encoding):
    good(suite / "Odd: dir, é/net")
    text = '// mine\r\n[{"Model_Name": "a", "MODEL_PATH": "odd: DIR, é\\\\Net\\\\Model.onnx",'
    text += '"inputs": {"x": {"range": ["-1", "1e-3"],},},},]'
    (suite / "list.json").write_text(text, encoding, newline="")
    case = find(suite / "list.json")["a"]
    assert (case.problem, len(case.data_sets), case.hints["x"].range) == ("", 1, [-1, 0.001])


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"url": "https://host/a.onnx"}, r"\[0\]: the key 'sha256' is required"),
        ({"url": "https://host/a.onnx", "sha256": "abc"}, r"\[0\].sha256: expected the 64"),
        ({"model_path": "a.onnx", "sha256": "0" * 64}, "needs a url"),
        ({"model_path": "a.onnx", "inputs": {"x": {"range": [2, 1]}}}, r"inputs.x.range: expected the least"),
        ({"model_path": "a.onnx", "inputs": {"x": {"shape": [-1]}}}, r"inputs.x.shape\[0\]"),
    ],
)
def test_a_bad_list_entry_is_named(find, suite, entry, words):
    (suite / "list.json").write_text(json.dumps([{"model_name": "a", **entry}]))
    with pytest.raises(UserError, match=words):
        find(suite / "list.json")


def test_outputs_in_a_hidden_folder_of_a_data_set_are_not_passed_over(suite):
    write_case(suite, DOUBLE, ([X], []))
    write_files(suite / "test_data_set_0/.old", "output", [X])
    assert "this test data is not read" in folders.scan(suite, "suite")[0].problem
