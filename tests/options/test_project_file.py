"""The project file: where it is found, how it is merged, and what must not depend on it."""

import logging
import shlex
import shutil
import sys
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

from modeltests.cli import options
from modeltests.cli.main import COMMANDS
from modeltests.common.errors import UserError
from modeltests.options.project_file import with_project_file
from modeltests.options.settings import Settings
from tests.support import models
from tests.support.command import read_results


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A function that writes a project file one folder above the current one."""
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    for name in ("MODELTESTS_MIRROR", "MODELTESTS_DB", "MODELTESTS_NO_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(logging.getLogger("modeltests"), "propagate", True)

    def write(text, name="modeltests.toml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def settings_of(name, *words):
    command = getattr(import_module(f"modeltests.cli.{COMMANDS[name][0]}"), f"{name}_command")
    return options.settings(command.parse(ArgumentParser(), list(words)))


def test_the_nearest_file_with_options_is_read(project, monkeypatch):
    shared = project("[tool.modeltests]\njobs = 1", "pyproject.toml")
    for other in ('[project]\ndependencies = ["modeltests"]', b"not TOML \xff"):
        project(other, "below/pyproject.toml")
        assert with_project_file({}).file == shared
    own = project("jobs = 2")
    assert (with_project_file({}).file, settings_of("run").jobs) == (own, 2)
    assert settings_of("run", "--config", "../pyproject.toml").jobs == 1
    assert settings_of("run", "--no-config") == with_project_file({"no_config": True}).settings == Settings()
    project("[tool.modeltests]", "below/pyproject.toml")
    assert settings_of("run") == Settings()
    monkeypatch.setenv("MODELTESTS_NO_CONFIG", "1")
    assert (with_project_file({}).file, with_project_file({"config": own}).file) == (None, own)


def test_paths_start_from_the_file(project, tmp_path):
    (tmp_path / "py").symlink_to(sys.executable)
    project(r"""
        suites = ["models", "onnx-zoo-models"]
        output = 'out\cpu'
        skips = "skips.json"
        python = "./py"
        mirror = "."
        db = "sqlite:///history.db"
    """)
    settings, suites, output, _ = with_project_file({"cache": "cache"})
    assert (suites, output) == ([str(tmp_path / "models"), "onnx-zoo-models"], tmp_path / "out/cpu")
    assert settings == Settings(
        skips=[tmp_path / "skips.json"],
        python=str(tmp_path / "py"),
        mirror=str(tmp_path),
        database=f"sqlite:///{tmp_path}/history.db",
        cache=tmp_path / "below/cache",
    )


@pytest.mark.parametrize(
    ("text", "line", "flags"),
    [
        ('k = ["a", "b"]\natol = 1', "run -k c", "-k c --atol 1.0"),
        ('mode = "validate"\natol = 1', "run --mode both --atol 0", "--atol 0.0"),
        ("offline = true\nfail_weak = true", "run --no-offline --isolate --no-isolate", "--fail-weak"),
        ("runs = 9", "run --time-budget 2", "--time-budget 2.0"),
        ('wheel = "absent.whl"', f"run --python {sys.executable}", f"--python {sys.executable}"),
        ('python = "absent"\nray = "auto"\nray-gpu = "T4"', "run --wheel /{}/a.whl", "--wheel /{}/a.whl"),
        ("strict = true", "run", ""),
        ("strict = true", "run --baseline /base", "--baseline /base --strict"),
        ("strict = true\nresume = true\nruns = 3\nbaseline = 'b'", "qualify --base a --new b", "--strict"),
        ('targets = ["cuda"]\njobs = 2', "list", "-e cuda"),
        ('targets = ["cuda"]\ntf32 = false', "record suite", "--tf32 off"),
        ('python = "absent"\nwheel = "absent.whl"\njobs = 2', "docker -d image", "--jobs 2"),
        ("min-effect = '3%'\natol = 1", "history", "--min-effect 0.03"),
    ],
)
def test_flags_win_and_a_command_takes_only_its_own_keys(project, tmp_path, text, line, flags):
    project(text)
    project("", "a.whl")
    line, flags = (each.replace("/{}", str(tmp_path)) for each in (line, flags))
    assert settings_of(*line.split()).arguments() == flags.split()


def test_a_variable_wins_over_the_file(project, monkeypatch, tmp_path):
    project('db = "history.db"\nmirror = "absent"')
    monkeypatch.setenv("MODELTESTS_MIRROR", "absent too")
    assert settings_of("post", "result") == Settings(database=str(tmp_path / "history.db"))
    monkeypatch.setenv("MODELTESTS_MIRROR", str(tmp_path))
    monkeypatch.setenv("MODELTESTS_DB", "other.db")
    assert settings_of("run") == Settings(mirror=str(tmp_path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('target = ["cpu"]', "unknown key 'target'. Did you mean 'targets'"),
        ('atol = "tight"', "atol: expected a finite number"),
        ("isolate = 1", "isolate: expected true or false"),
        ("output = 3", "output: expected text"),
        ("python = 3.11", "python: expected text"),
        ('targets = ["cdua"]', "targets: unknown target 'cdua'"),
        ("suites = []", "suites: the list is empty"),
        ("fail-weak = true\nfail_weak = false", "appears twice"),
        ('suites = "models\\new"', "control character"),
        ("\nmode = validate", "not valid TOML.*line 2"),
        (b'k = "\xe9"', "not UTF-8"),
        ("jobs = 1\n[tool.modeltests]\natol = 1", "unknown key 'tool'"),
        ('ray = "nowhere"', "is no address"),
        ('db = ["mysql://me:hunter2@host/db"]', "db: expected text"),
    ],
)
def test_a_bad_file_is_named_even_where_a_flag_overrules_it(project, text, words):
    path = project(text)
    with pytest.raises(UserError, match=words) as caught:
        settings_of("run", "-e", "cpu", "--atol", "1")
    assert str(path) in str(caught.value) and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"config": "absent.toml"}, "absent.toml: cannot be read"),
        ({"config": "../pyproject.toml"}, r"no \[tool.modeltests\] table"),
        ({"config": ""}, "expected the path"),
        ({"ouput": "result"}, "Did you mean 'output'"),
    ],
)
def test_bad_keywords_are_refused(project, keywords, words):
    project("[project]", "pyproject.toml")
    with pytest.raises(UserError, match=words):
        with_project_file(keywords)


def test_a_file_that_windows_saved_is_read_or_refused_and_never_passed_over(project):
    text = '[tool.modeltests]\r\nk = "é"\r\n'
    project(text.encode("utf-8-sig"), "pyproject.toml")
    assert settings_of("run").patterns == ["é"]
    project(text.encode("utf-16"), "pyproject.toml")
    with pytest.raises(UserError, match="Save the file as UTF-8"):
        settings_of("run")


def test_a_run_needs_no_flag_and_its_reproductions_ignore_the_file(cli):
    models.off_by(cli.home / "models/wrong", 0.05)
    file = cli.home / "modeltests.toml"
    file.write_text('suites = "models"\noutput = "out"\ntargets = "cpu"\nmode = "validate"\nrtol = 0.02')
    done = cli("run")
    assert done.code == 1 and f"{file}: using suites, output, targets, mode, rtol" in done.err
    (failure,) = read_results(cli.home / "out")["results"]
    file.write_text("rtol = 1")
    assert cli(program=shlex.split(failure["reproduce"])).code == 1
    assert read_results(cli.home / "out/rerun")["results"][0]["outputs"] == failure["outputs"]
    assert cli("legacy", "benchmark.py", "-m", "models", "-e", "cpu", "-r", "validate").code == 1
    assert cli.validate("models").code == 0
    file.write_text("rtoll = 1")
    assert cli("run").code == 2


def test_a_container_gets_the_files_options_as_flags_and_reads_no_file(cli, suite):
    (cli.home / "modeltests.toml").write_text('targets = "cpu"\natol = 0.5')
    no_engine = {"DOCKER_HOST": f"unix://{cli.home}/absent.sock"}
    done = cli("docker", "-d", "ort-main", "-o", "group", "-m", models.good(suite), "--dry-run", env=no_engine)
    (build,), run = [line for line in done.out.splitlines() if "build-image" in line], done.out.splitlines()[-1]
    assert "--no-config" in build and "-e cpu --offline" in run.replace(f"--cache {cli.home}/cache/modeltests ", "")
    assert "--atol 0.5" in run and "MODELTESTS_NO_CONFIG=1" in run and "--no-config" not in run


def test_fetch_needs_suites_from_somewhere(cli, suite):
    assert cli("fetch").code == 2
    (cli.home / "modeltests.toml").write_text(f"suites = '{models.good(suite)}'")
    assert "1 of 1 model ready" in cli("fetch").out


@pytest.mark.parametrize("words", ["run --no-tf32", "run --no-optimisation", "docker -d image --no-cache"])
def test_only_a_switch_has_a_flag_that_turns_it_off(cli, words):
    done = cli(*words.split())
    assert done.code == 2 and "unrecognized arguments: --no-" in done.err


@pytest.mark.parametrize(("command", "code"), [("doctor", 3), ("explain", 3), ("record", 3), ("list", 0)])
def test_no_other_build_stands_in_for_the_project_file_s_wheel(cli, suite, command, code):
    (cli.home / "onnxruntime-1.0-py3-none-any.whl").write_text("damaged")
    (cli.home / "modeltests.toml").write_text('wheel = "onnxruntime-1.0-py3-none-any.whl"')
    done = cli(command, *[models.good(suite)] * (command != "doctor"), "-e", "cpu")
    assert done.code == code and f".whl {'cannot be' if code else 'is not'} installed" in done.err, done.text


def test_the_first_releases_project_file_opens_whole(tmp_path):
    sample = Path(__file__).parents[1] / "samples/project-1.toml"
    (tmp_path / "rules.json").write_text('{"format": 1, "rules": []}')
    settings = with_project_file({"config": Path(shutil.copy(sample, tmp_path / "modeltests.toml"))}).settings
    assert list(settings.tolerances) == [tmp_path / "rules.json"]
    assert ([each.name for each in settings.targets], settings.timed, settings.fail_weak) == (["cpu"], False, True)
