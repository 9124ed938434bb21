"""The kinds of failure. A runtime's messages are read here, once; every later decision rests on the kind."""

import re
from enum import Enum

from modeltests.backends.session import CacheRefused, ProviderLost, ProviderMissing
from modeltests.common.errors import CaseError, DamagedFile
from modeltests.results.records import Status


class Failure(Enum):
    """Why a task failed, as far as that decides what is done next."""

    REFUSED = "refused"  # the model or its data was turned down, or ran in the wrong place
    DAMAGED_FILE = "damaged file"  # a file of the case is missing or damaged, which no rule excuses
    OUT_OF_MEMORY = "out of memory"  # or the worker was killed as if it were
    NO_PROVIDER = "no provider"  # the build lacks it
    BAD_CACHE = "bad cache"  # an engine or a timing cache from an earlier build was not taken
    OTHER = "other"


_BY_TYPE: dict[type[Exception], Failure] = {
    MemoryError: Failure.OUT_OF_MEMORY,
    DamagedFile: Failure.DAMAGED_FILE,
    CacheRefused: Failure.BAD_CACHE,
    CaseError: Failure.REFUSED,
    ProviderMissing: Failure.NO_PROVIDER,
    ProviderLost: Failure.OTHER,
}
_UNREGISTERED = r"is not a registered function/op"
_OTHER_PROVIDERS = r"EPContext node .* is not compatible|Could not find an implementation for EPContext"
_REMEDIES = {
    _UNREGISTERED: "If that is a custom operator, name its module or its library with --custom-ops",
    _OTHER_PROVIDERS: "Name the provider that compiled it with -e, and skip it on other targets with a rule",
}
_BY_WORDS = {
    r"(?i)bad_alloc|out.of.memory|failed to allocate|ALLOC_FAILED": Failure.OUT_OF_MEMORY,
    r"Could not find an implementation for|Provider type for .* is not set|Load model from": Failure.REFUSED,
    f"{_UNREGISTERED}|{_OTHER_PROVIDERS}": Failure.REFUSED,
    r"(?i)timing cache|deserializ|EP Failed to Build Engine": Failure.BAD_CACHE,
}


class TaskFailed(Exception):
    """A step of a test failed, and gives the result this status."""

    def __init__(self, status: Status, message: str, kind: Failure = Failure.OTHER) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind

    @property
    def harmless(self) -> bool:
        """Whether it can neither have harmed its worker, nor have come from an earlier model in it."""
        return self.kind in (Failure.REFUSED, Failure.DAMAGED_FILE)

    @property
    def starved(self) -> bool:
        """Whether it may have lacked no more than memory or time."""
        return self.status is Status.TIMEOUT or self.kind is Failure.OUT_OF_MEMORY


def lacks_a_shape(error: Exception) -> bool:
    """Say whether a provider refused a piece of the graph because one of its inputs has no shape."""
    return "has no shape specified" in str(error)


def lacks_a_provider(error: Exception) -> bool:
    """Say whether a session has no provider for one of its model's nodes."""
    return bool(re.search(f"{_OTHER_PROVIDERS}|Could not find an implementation for|Failed to find kernel", str(error)))


def is_not_implemented(error: Exception) -> bool:
    """Say whether the runtime declined something that it has never offered."""
    return bool(re.search(r"(?i)not.implemented|not supported|unsupported", str(error)))


def failed_operator(error: Exception) -> str:
    """Name the operator of the node on which a run failed, or return "" if the runtime does not say."""
    named = re.findall(r"while running (\w+) node", str(error))
    return str(named[-1]) if named else ""


def with_remedy(message: str) -> str:
    """Add to a runtime's message the flag that mends it, if there is one."""
    remedy = next((remedy for words, remedy in _REMEDIES.items() if re.search(words, message)), None)
    return f"{message.rstrip('.')}. {remedy}." if remedy else message


def kind_of(error: Exception, *paths: str) -> Failure:
    """Classify an error in a worker. What users named has no say: these paths, any other, and names in quotes."""
    for known, kind in _BY_TYPE.items():
        if isinstance(error, known):
            return kind
    said = str(error)
    for path in paths:
        said = said.replace(path, "''")
    said = " ".join(re.sub(r"'[^']*'|\S*/\S*", "''", said).split())
    return next((kind for words, kind in _BY_WORDS.items() if re.search(words, said)), Failure.OTHER)
