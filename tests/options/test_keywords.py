"""Options that are given by name, and the command line that gives them again."""

import sys
from pathlib import Path

import pytest

from modeltests.backends.registry import TARGETS
from modeltests.common.errors import UserError
from modeltests.options.keywords import settings_from
from modeltests.options.settings import Settings


@pytest.fixture(autouse=True)
def _plain_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODELTESTS_MIRROR", raising=False)
    (tmp_path / "ort.whl").touch()


@pytest.mark.parametrize(
    ("key", "plain", "text"),
    [
        ("targets", ["cpu", TARGETS["cuda"], "cpu"], "cpu,cuda"),
        ("batch_sizes", [2, 4], "2,4"),
        ("shard", (2, 3), "2/3"),
        ("tf32", False, "off"),
        ("min-effect", 0.03, "3%"),
        ("max_size", 2000, "2kB"),
        ("dim", {"n": 4}, "n=4"),
        ("opset", 13, "13"),
        ("tolerances", [Path("rules.json")], "rules.json"),
        ("rules", [{"atol": 1}], '[{"atol": 1}]'),
    ],
)
def test_a_plain_value_means_what_the_flags_text_does(key, plain, text):
    assert settings_from({key: plain}) == settings_from({key: text}) != Settings()


def test_none_and_an_empty_list_leave_the_default():
    assert settings_from({"atol": None, "k": [], "tag": [], "batch_sizes": [], "isolate": False}) == Settings()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"fail_week": True}, "unknown option 'fail_week'. Did you mean 'fail_weak'"),
        ({"jobs": 0}, "--jobs: expected a whole number"),
        ({"jobs": True}, "--jobs: expected a whole number"),
        ({"jobs": [1]}, "--jobs: expected"),
        ({"atol": float("nan")}, "--atol: expected a finite number"),
        ({"isolate": "no"}, "--isolate: expected true or false"),
        ({"mode": True}, "--mode: expected one of validate"),
        ({"cache": 5}, "--cache: expected"),
        ({"k": [["a"]]}, "-k: expected"),
        ({"targets": []}, "names no target"),
        ({"targets": "cuda", "option": "cuda:device_ib=0"}, "Did you mean 'device_id'"),
        ({"targets": "cpu", "measure_timing_cache": True}, "needs a TensorRT target"),
        ({"wheel": "ort.whl", "python": sys.executable}, "Pass one of them"),
        ({"wheel": "ort.whl", "ray": "auto"}, "on this machine alone"),
        ({"ray_gpu": "A10G"}, "Name one with --ray"),
        ({"ray": "nowhere"}, "is no address"),
    ],
)
def test_bad_keywords_are_refused(keywords, words):
    with pytest.raises(UserError, match=words):
        settings_from(keywords)


def test_each_kind_of_command_line_carries_its_own_options(tmp_path):
    given = {"db": "history.db", "mirror": ".", "jobs": 2, "tag": "text", "runs": 3, "k": "-a"}
    settings, kept = settings_from(given), ["--runs", "3"]
    assert settings.arguments() == ["-k=-a", *kept, "--jobs", "2", "--mirror", str(tmp_path), "--tag", "text"]
    assert settings.for_container().arguments() == ["-k=-a", *kept, "--jobs", "2", "--tag", "text"]
    rerun = settings.narrowed("net", TARGETS["cpu"], {}, "[]")
    assert rerun.arguments() == ["-e", "cpu", "-k", "net", *kept, "--mirror", str(tmp_path), "--rules", "[]"]


def test_a_rerun_names_the_mirror_and_leaves_its_password_to_the_variable(monkeypatch):
    monkeypatch.setenv("MODELTESTS_MIRROR", whole := "https://me:hunter2@mirror.invalid/zoo")
    named = settings_from({}).narrowed("net", TARGETS["cpu"], {}, "[]").mirror
    assert named == "https://mirror.invalid/zoo" and settings_from({"mirror": named}).mirror == whole
    assert settings_from({"mirror": "https://other.invalid/zoo"}).mirror == "https://other.invalid/zoo"


def test_shards_agree_on_what_decides_a_result():
    settings = settings_from({"mode": "validate", "batch_sizes": 2, "rules": "[]", "atol": 1, "tf32": True, "jobs": 2})
    assert settings.alike_in_all_shards() == {
        "mode": False,
        "batch-sizes": [2],
        "rules": "[]",
        "atol": 1.0,
        "tf32": True,
    }
