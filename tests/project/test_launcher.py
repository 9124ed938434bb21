"""Which ONNX Runtime the launcher installs. pip is real, and the packages are empty ones with the real extras."""

import configparser
import os
import shutil
import sys
import zipfile

import pytest

from tests.support.command import ROOT
from tests.support.fake_gpu import FakeGpu

pytestmark = pytest.mark.no_gpu

BACKEND = """
import os, shutil
def build_editable(folder, *_, **__):
    return os.path.basename(shutil.copy("modeltests-2-py3-none-any.whl", folder))
"""


def write_wheel(folder, name, module, metadata=()):
    info = f"{name}-2.dist-info"
    files = {
        f"{module}/__init__.py": f"print({name!r})",
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", f"Name: {name}", "Version: 2", *metadata]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
    }
    with zipfile.ZipFile(folder / f"{name}-2-py3-none-any.whl", "w") as wheel:
        for path, text in (files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}).items():
            wheel.writestr(path, text)


def write_project(folder):
    (folder / "scripts").mkdir()
    for name in ("scripts/launch.py", "setup.cfg"):
        shutil.copy(ROOT / name, folder / name)
    (folder / "backend.py").write_text(BACKEND)
    (folder / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]')
    (config := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    metadata = []
    for extra, lines in config["options.extras_require"].items():
        needs = [line.partition(";") for line in lines.splitlines() if line.startswith("onnxruntime")]
        metadata.append(f"Provides-Extra: {extra}")
        metadata += [f'Requires-Dist: {need}; extra == "{extra}"{on and f" and ({on})"}' for need, _, on in needs]
    write_wheel(folder, "modeltests", "empty", metadata)
    for name in ("onnxruntime", "onnxruntime_gpu", "onnxruntime_openvino"):
        write_wheel(folder, name, "onnxruntime")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder to another user")
@pytest.mark.parametrize("mode", [0o755, 0o700])
def test_another_users_environment_is_named_with_the_remedy(cli, mode):
    (venv := cli.home / "venv").mkdir(mode)
    (venv / "modeltests-installed").write_text("of-an-older-checkout")
    for path in (venv / "modeltests-installed", venv):
        os.chown(path, 4321, 4321)
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner"]
    done = cli("--version", program=[*unprivileged, ROOT / "scripts/modeltests.sh"], env={"MODELTESTS_VENV": venv})
    assert done.code == 3 and f"{venv}: cannot be used" in done.err and "MODELTESTS_VENV" in done.err


@pytest.mark.slow
def test_the_environment_always_holds_one_build_that_suits_the_machine(cli, tmp_path):
    write_project(cli.home)
    venv, gpu = cli.home / "venv", FakeGpu(tmp_path / "gpu").env
    cli.env |= {"MODELTESTS_VENV": str(venv), "PYTHONPATH": "", "PIP_CONFIG_FILE": "/dev/null", "PIP_NO_INDEX": "1"}
    cli.env["PIP_FIND_LINKS"] = str(cli.home)

    def launch(extras, env=None):
        return cli(
            extras, "python", "-Bc", "import onnxruntime", program=[sys.executable, "scripts/launch.py"], env=env
        )

    def build(extras, env=None):
        done = launch(extras, env)
        held = [path.name.split("-")[0] for path in venv.glob("lib/*/site-packages/onnxruntime*.dist-info")]
        assert (done.code, done.out.split()) == (0, held) and "WARNING" not in done.err, done.text
        return done.out.strip()

    done = launch("gpu", {"PIP_FIND_LINKS": ""})
    assert done.code == 3 and "No matching distribution found for onnxruntime" in done.err
    assert build("gpu") == "onnxruntime" and launch("-").err == ""
    assert build("-", gpu) == "onnxruntime_gpu"  # pip warns that this wheel lacks the extras

    (venv / "modeltests-installed").write_text("as-the-release-left-it")
    assert build("gpu") == "onnxruntime_gpu"

    for words in (["uninstall", "-y", "onnxruntime-gpu"], ["install", "onnxruntime-openvino"]):
        assert cli(*words, program=[venv / "bin/pip"]).code == 0
    assert build("gpu", gpu) == "onnxruntime_openvino"
    done = launch("dev")
    assert done.code == 3 and "the tests would replace its ONNX Runtime" in done.err
