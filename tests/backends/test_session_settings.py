"""Session settings: how they are read, and that ONNX Runtime gets them."""

from dataclasses import replace
from pathlib import Path

import onnxruntime
import pytest

from modeltests.backends.options import providers_of
from modeltests.backends.ort.session import open_session
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.backends.session_settings import ATTRIBUTES, ENTRIES, NO_FALLBACK, as_given, merged, read_setting
from modeltests.common.errors import UserError
from modeltests.options.keywords import settings_from
from modeltests.options.project_file import with_project_file
from tests.support import models

SPINNING = "session.intra_op.allow_spinning"


def test_every_spelling_of_a_value_gives_one_variant():
    typed = ["intra_op_num_threads = 04", "execution_mode=ExecutionMode.ORT_PARALLEL", "enable_mem_pattern=off"]
    plain = {"execution_mode": "parallel", "enable_mem_pattern": False, "intra_op_num_threads": 4}
    one, other = (merged(settings_from({"session": given}).session_settings) for given in (typed, plain))
    assert list(one.items()) == list(other.items())
    assert one == {"enable_mem_pattern": "0", "execution_mode": "parallel", "intra_op_num_threads": "4"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("intra_op_threads=4", "Did you mean 'intra_op_num_threads'"),
        ("session.disable_prepaking=1", "Did you mean 'session.disable_prepacking'"),
        ("session.intra_op_num_threads=4", "Did you mean 'intra_op_num_threads'"),
        ("+intra_op_threads=4", "no session setting"),
        ("intra_op_num_threads=-1", "a whole number"),
        ("session.disable_prepacking=yes", "expected 1 or 0"),
        ("execution_mode=fast", "sequential, parallel"),
        ("intra_op_num_threads=", "KEY=VALUE"),
        ("graph_optimization_level=0", "use --optimisation"),
        ("+ep.context_file_path=x", "use --ep-context"),
        ("optimized_model_filepath=x", "the same file"),
    ],
)
def test_a_wrong_setting_is_refused(text, said):
    with pytest.raises(UserError, match=said):
        settings_from({"session": text})


def test_an_unchecked_entry_keeps_its_mark_on_a_command_line_alone():
    settings = settings_from({"session": ["+ep.new.key=a=b", "+session.disable_prepacking=true"]})
    assert settings.arguments() == ["--session", "+ep.new.key=a=b", "--session", "session.disable_prepacking=1"]
    assert (both := merged(settings.session_settings)) == {"ep.new.key": "a=b", "session.disable_prepacking": "1"}
    assert as_given(both) == settings.session_settings


@pytest.mark.parametrize("key", [*ATTRIBUTES, *ENTRIES, "+session.node_partition_config_file", "profile_file_prefix"])
def test_no_setting_of_a_list_takes_a_path(key):
    for path in ("/tmp/x", "../x", "x.so"):
        with pytest.raises(ValueError, match=key.lstrip("+")):
            read_setting(key, path, in_a_list=True)


def test_a_setting_that_outlives_its_session_gets_fresh_workers_and_is_no_lists_to_set():
    assert settings_from({"session": "session.set_denormal_as_zero=1"}).isolates
    assert not settings_from({"session": "intra_op_num_threads=1"}).isolates
    with pytest.raises(ValueError, match="whole process"):
        read_setting("session.set_denormal_as_zero", "1", in_a_list=True)


def test_the_project_file_takes_a_table_and_finds_a_library_beside_itself(tmp_path):
    (tmp_path / "ops.so").touch()
    (file := tmp_path / "modeltests.toml").write_text(
        'custom-ops = ["ops.so", "a.module"]\n[session]\nintra_op_num_threads = 2\n"session.disable_prepacking" = true'
    )
    settings = with_project_file({"config": file}).settings
    assert settings.custom_ops == [str(tmp_path / "ops.so"), "a.module"]
    assert settings.session_settings == [("intra_op_num_threads", "2"), ("session.disable_prepacking", "1")]
    file.write_text("[session]\nsession.disable_prepacking = 1")
    with pytest.raises(UserError, match="in quotes"):
        with_project_file({"config": file})


def test_a_real_session_has_each_attribute_and_the_users_spinning_over_ours(tmp_path):
    given = {"intra_op_num_threads": "3", "inter_op_num_threads": "2", "execution_mode": "parallel", SPINNING: "1"}
    given |= {"execution_order": "priority_based", "log_severity_level": "3", "log_verbosity_level": "1"}
    given |= dict.fromkeys(["enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse"], "0")
    given |= {"use_deterministic_compute": "1"}
    assert ATTRIBUTES.keys() <= given.keys()
    plain = SessionRequest(models.good(tmp_path) / "model.onnx", TARGETS["cpu"], tmp_path, shares_cores=True)
    sessions = [open_session(request) for request in (plain, replace(plain, session_settings=given))]
    ours, theirs = (session._session.get_session_options() for session in sessions)
    assert [each.get_session_config_entry(SPINNING) for each in (ours, theirs)] == ["0", "1"]
    assert all(getattr(ours, name) != getattr(theirs, name) for name in ATTRIBUTES)
    assert (theirs.intra_op_num_threads, theirs.execution_mode) == (3, onnxruntime.ExecutionMode.ORT_PARALLEL)


def test_the_runtime_reads_each_entry_of_the_table():
    (binary,) = Path(onnxruntime.__file__).parent.glob("capi/onnxruntime_pybind11_state*")
    content = binary.read_bytes()
    of_other_builds = {"mlas.enable_gemm_fastmath_arm64_bfloat16", "ep.share_ep_contexts"}
    assert {key for key in ENTRIES if key.encode() not in content} <= of_other_builds


def test_a_session_that_forbids_falling_back_is_not_given_the_cpu(tmp_path):
    request = SessionRequest(tmp_path, TARGETS["cuda"], tmp_path)
    counts = [len(providers_of(replace(request, session_settings={NO_FALLBACK: on}), "1.32.0")) for on in "01"]
    assert counts == [2, 1]
