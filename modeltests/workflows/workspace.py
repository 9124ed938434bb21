"""What every command that looks at suites needs: a scratch folder and the cache."""

from collections.abc import Iterator
from contextlib import contextmanager

from modeltests.common.cache import Cache
from modeltests.common.scratch import scratch_root
from modeltests.runner.settings import Settings
from modeltests.suites.case import Stores


@contextmanager
def open_stores(settings: Settings) -> Iterator[Stores]:
    with Cache(settings.cache) as cache, scratch_root(settings.scratch) as scratch:
        yield Stores(scratch, cache, settings.mirror, settings.offline)
