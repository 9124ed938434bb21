"""How plugins are named, and how their devices are chosen and described."""

import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from modeltests.backends import vulkan
from modeltests.backends.failures import Failure
from modeltests.backends.failures import kind_of as kind_of_failure
from modeltests.backends.plugins import devices, loading
from modeltests.backends.plugins.names import Kind, kind_of, module_in
from modeltests.backends.plugins.records import Device, Loaded, Source
from modeltests.backends.provider import HOST, Gpu
from modeltests.backends.providers.webgpu import chosen_adapter
from modeltests.backends.registry import find_target, provider_of
from modeltests.backends.session import Registration, SessionRequest
from modeltests.builds.variables import environment_changes
from modeltests.common.errors import CaseError, MachineError, UserError
from modeltests.options.keywords import settings_from
from modeltests.options.project_file import with_project_file
from modeltests.results.records import Environment, PluginBuild
from modeltests.runner import plugins

NPU = "NpuExecutionProvider"
REGISTRATION, BUILD = Registration(NPU, Path("/libnpu.so")), PluginBuild("npu", "1.0", "a" * 16, NPU)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("onnxruntime_ep_webgpu", Kind.MODULE),
        ("onnxruntime-ep-webgpu", Kind.MODULE),
        ("vendor.plugin", Kind.MODULE),
        ("libep.so", Kind.LIBRARY),
        ("my build/libep.so.1.8", Kind.LIBRARY),
        ("ep.whl", Kind.WHEEL),
        ("onnxruntime-ep-webgpu==0.4.0", Kind.RELEASE),
        ("--index-url==1", None),
        ("onnxruntime-ep-webgpu>=0.4", None),
        ("build/", None),
    ],
)
def test_the_form_of_a_name_says_what_it_is(text, kind):
    assert kind_of(text) is kind


def test_a_wheel_that_holds_no_plugin_is_refused_unrun(tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "operators.whl", "w") as archive:
        archive.writestr("operators/__init__.py", "def get_library_path(): ...")
    with pytest.raises(UserError, match=r"operators\.whl: it has no packages with get_library_path"):
        module_in(wheel)
    wheel.write_text("<html>403</html>")
    with pytest.raises(UserError, match=r"operators\.whl: this is no wheel"):
        module_in(wheel)


@pytest.mark.parametrize(("module", "words"), [("no_such_plugin", "Install it"), ("json", "so it is no plugin")])
def test_a_module_that_is_no_plugin_is_named(module, words):
    with pytest.raises(CaseError, match=words):
        loading.load(Source(module, module=module))


def test_a_plugins_hash_covers_the_libraries_beside_it(tmp_path):
    for name in ("libep.so", "libkernels.so.2", "notes.txt"):
        (tmp_path / name).write_text(name)
    first = loading.build_hash(tmp_path / "libep.so")
    (tmp_path / "notes.txt").write_text("other notes")
    assert loading.build_hash(tmp_path / "libep.so") == first != loading.build_hash(tmp_path / "libkernels.so.2")
    (tmp_path / "libkernels.so.2").write_text("other kernels")
    assert loading.build_hash(tmp_path / "libep.so") != first


def test_a_project_file_finds_a_plugins_file_beside_itself_and_leaves_names_alone(tmp_path):
    (tmp_path / "libep.so").touch()
    (tmp_path / "modeltests.toml").write_text('plugin = ["libep.so", "some_module", "some-plugin==1.0"]')
    found = with_project_file({"config": tmp_path / "modeltests.toml"}).settings.plugins
    assert found == [str(tmp_path / "libep.so"), "some_module", "some-plugin==1.0"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"plugin": "missing.whl"}, "missing.whl is not a file"),
        ({"targets": "webgpu", "timing_mode": "device"}, "cannot be timed in device mode"),
        ({"targets": NPU, "timing_mode": "cuda-graph"}, "cannot be timed in cuda-graph mode"),
        ({"option": "webgpu:preferedLayout=NCHW"}, "preferredLayout"),
        ({"option": "webgpu:device_id=1"}, "picks its own adapter"),
        ({"option": f"{NPU}:device_id=first"}, "expected a device's number"),
    ],
)
def test_what_a_provider_would_ignore_is_refused(keywords, words):
    with pytest.raises(UserError, match=words):
        settings_from(keywords)


def test_the_cpu_may_stand_beside_a_gpu_in_any_timing_mode():
    assert len(settings_from({"targets": "cpu,cuda", "timing_mode": "device"}).targets) == 2


@pytest.mark.parametrize("name", [NPU, "WebGpuExecutionProvider", "CUDAExecutionProvider", "TensorRTEp"])
def test_any_provider_has_an_fp16_target_whose_mismatch_is_tried_in_fp32(name):
    target = find_target(f"{name}-fp16")
    request = SessionRequest(Path("fp16.onnx"), target, Path(), plugin=REGISTRATION)
    first = next(provider_of(target).variations(request, Path("model.onnx"), tf32=False)).request
    assert target.fp16 and (first.target, first.plugin) == (find_target(name), REGISTRATION)


def test_a_variant_of_a_provider_can_be_named_but_is_no_default():
    offered = [Device(name, 0, "NPU", None) for name in (NPU, f"{NPU}.AUTO")]
    assert plugins.targets_of([Loaded("npu", REGISTRATION, BUILD, offered)]) == [find_target(NPU)]
    assert find_target(f"{NPU}.AUTO-fp16").provider == f"{NPU}.AUTO"


def test_a_refusal_to_load_is_known_though_a_path_follows_it_at_once():
    assert kind_of_failure(RuntimeError("Load model from /a/b.onnx failed:/src/load.h:46 opset 29")) is Failure.REFUSED


def test_another_providers_results_are_not_put_down_to_the_hosts_nvidia_gpu():
    gpus = [Gpu("NVIDIA A10", 86, "0" * 32)]
    assert provider_of(find_target("OpenVINOExecutionProvider")).gpu(gpus, {}) is None
    assert provider_of(find_target("cuda")).gpu(gpus, {}) == gpus[0]


def device(kind, address="", **options):
    facts = {"vendor": "", "vendor_id": 0x1002, "device_id": 0x73BF, "metadata": {"pci_bus_id": address}}
    return SimpleNamespace(
        ep_name=NPU, ep_options=options, device=SimpleNamespace(type=SimpleNamespace(name=kind), **facts)
    )


def test_accelerators_come_first_and_each_has_a_lock_of_its_own(monkeypatch):
    offered = [device("CPU"), device("GPU", "0000:0b:00.0"), device("GPU", "0000:0a:00.0")]
    monkeypatch.setattr(devices, "of", lambda _: offered)
    listed = devices.described(REGISTRATION, NPU)
    assert [each.name for each in listed] == ["AMD GPU 1002:73bf", "AMD GPU 1002:73bf", "AMD CPU"]
    locks = [provider_of(find_target(NPU)).device(each.gpu) for each in listed]
    assert len(set(locks)) == 3 and locks[2] == HOST

    given = []
    settings = SimpleNamespace(add_provider_for_devices=lambda *arguments: given.append(arguments))
    devices.add_to(settings, REGISTRATION, NPU, {"device_id": "1", "speed": "high"})
    assert given == [([offered[1]], {"speed": "high"})]
    plugin = Loaded("npu", REGISTRATION, BUILD, listed)
    assert plugins.chosen_device(plugin, find_target(NPU), {"device_id": "1"}) == listed[1]
    with pytest.raises(MachineError, match=r"no device 3, only 0 \(AMD GPU"):
        plugins.chosen_device(plugin, find_target(NPU), {"device_id": "3"})


def test_a_plugins_own_numbers_for_its_devices_are_kept(monkeypatch):
    offered = [device("GPU", "0000:0a:00.0", device_id="1"), device("GPU", "0000:0b:00.0", device_id="0")]
    monkeypatch.setattr(devices, "of", lambda _: offered)
    assert devices.numbered(REGISTRATION, NPU)[0] is offered[1]


@pytest.mark.parametrize(("options", "chosen"), [({}, "first card"), ({"powerPreference": "low-power"}, "built in")])
def test_webgpu_takes_the_first_adapter_of_the_kind_that_it_prefers(options, chosen):
    kinds = {"software": "cpu", "built in": "integrated", "first card": "discrete", "second card": "discrete"}
    assert chosen_adapter([vulkan.Adapter(kind, Gpu(name, 0)) for name, kind in kinds.items()], options).name == chosen


def test_another_build_of_a_plugin_is_another_environment_and_the_change_is_named():
    before = Environment(plugin=BUILD)
    after = Environment(plugin=replace(BUILD, build="b" * 16))
    assert len({Environment().id, before.id, after.id}) == 3
    assert environment_changes(before, after) == ["plugin npu 1.0 (aaaaaaaa) to npu 1.0 (bbbbbbbb)"]
    assert environment_changes(before, Environment(plugin=replace(BUILD, name="libnpu.so"))) == []
