"""Each option, declared once in `settings`, and what is derived from that."""

from modeltests.options.keywords import settings_from

__all__ = ["settings_from"]
