"""What an image is built from. It is kept in a label, so that --rebuild can follow it."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltests.common.errors import UserError
from modeltests.common.privacy import is_hidden, shown_variables
from modeltests.common.text import without_credentials

GPU_DOCKERFILE = "Dockerfile.tensorrt-perf"
CPU_DOCKERFILE = "Dockerfile.cpu"
DEFAULT_REPOSITORY = "https://github.com/microsoft/onnxruntime.git"
PARSER_REPOSITORY = "https://github.com/onnx/onnx-tensorrt.git"
PINNED = "pinned"
_WITHHELD = "(withheld)"  # in the labels of older images, in place of a hash
_PREFIX = "ort-"
_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE_NAME = re.compile(rf"(?:[\w.-]+(?::[0-9]+)?/)?{_WORD}(?:/{_WORD})*(?::\w[\w.-]{{0,127}})?", re.ASCII)


@dataclass(frozen=True)
class Recipe:
    """What an image is built from. A wheel or a release, where one is set, stands in for compiling the branch."""

    dockerfile: str = GPU_DOCKERFILE  # a shipped one by its name, any other by its absolute path
    repository: str = DEFAULT_REPOSITORY
    branch: str = "main"
    release: str | None = None
    wheel: Path | None = None
    base_image: str | None = None
    cuda_arch: str | None = None
    tensorrt: str | None = None
    build_args: dict[str, str] = field(default_factory=dict)
    network: str | None = None
    tensorrt_archive: Path | None = None
    oss_parser: str | None = None  # a commit of onnx-tensorrt, or PINNED for the one that ONNX Runtime names
    cuda: str | None = None  # a major version

    @property
    def own_base(self) -> str | None:
        """The base image, if the user chose it."""
        return self.build_args.get("BASE_IMAGE") or self.base_image

    @property
    def proxies(self) -> dict[str, str]:
        return {name: value for name, value in self.build_args.items() if name.lower().endswith("_proxy")}

    @property
    def withheld(self) -> list[str]:
        """The build arguments whose values a label does not keep."""
        return [name for name, value in self.build_args.items() if is_hidden(value) or value == _WITHHELD]

    @property
    def credentials_in_history(self) -> list[str]:
        """The build arguments whose URLs hold credentials. Docker keeps all but a proxy's in the image's history."""
        kept = {name: value for name, value in self.build_args.items() if name not in self.proxies}
        return [name for name, value in kept.items() if without_credentials(value) != value]

    @property
    def from_source(self) -> bool:
        return not (self.release or self.wheel)

    def dockerfile_text(self) -> str:
        """Read the Dockerfile, and check that it makes a modeltests image."""
        path = Path(__file__).parent / self.dockerfile
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            raise UserError(f"{path}: cannot be read: {error.strerror}. See dockerfiles/ for ours.") from error
        if "MODELTESTS_IMAGE_RECORD" not in text:
            raise UserError(f"{path}: this does not make a modeltests image. Start from one in dockerfiles/.")
        return text

    @property
    def for_gpu(self) -> bool:
        gpu_target = r"^[^#\n]*MODELTESTS_TARGETS=\S*(cuda|tensorrt|trt)"
        return bool(re.search(gpu_target, self.dockerfile_text(), re.MULTILINE))

    def arguments(self) -> list[str]:
        """List the flags of build-image that give this recipe. Secrets are left to the environment."""
        flags = {"repository": "--repo"}
        unused = ("build_args", *(() if self.from_source else ("repository", "branch")))
        given = {name: value for name, value in vars(self.public()).items() if value and name not in unused}
        words = [f"{flags.get(name) or '--' + name.replace('_', '-')}={value}" for name, value in given.items()]
        for name, value in self.public().build_args.items():
            words.append(f"--build-arg={name}" if is_hidden(value) else f"--build-arg={name}={value}")
        return words

    def public(self) -> "Recipe":
        """Return the recipe with no password in it."""
        arguments = shown_variables(self.build_args)
        return replace(self, repository=without_credentials(self.repository), build_args=arguments)

    def stored(self) -> dict[str, object]:
        """Return the public fields for a label or a digest. `cuda` counts only once it is set, so older ones match."""
        return {name: value for name, value in vars(self.public()).items() if value or name != "cuda"}


def image_name(branch: str) -> str:
    """Name a branch's image `ort-<branch>`. One that Docker could not spell gets a hash, so two never collide."""
    if re.fullmatch(_WORD, branch) and len(branch) <= 100:
        return _PREFIX + branch
    readable = "-".join(re.findall(r"[a-z0-9]+", branch.lower()[:80]))
    return _PREFIX + f"{readable}-{hashlib.sha256(branch.encode()).hexdigest()[:8]}".lstrip("-")


def branch_of(image: str) -> str | None:
    """Return the branch in a name of the form `ort-<branch>`, and None for any other."""
    name = image.partition(":")[0]
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else None


def require_image_name(name: str) -> None:
    """Raise UserError unless Docker accepts this as the name of an image."""
    if not _IMAGE_NAME.fullmatch(name) or len(name) > 255:
        raise UserError(f"'{name}' is not a name for an image. Use lower-case letters, digits, '.', '_' and '-'.")
