"""Each option, declared once in `settings`, and what is derived from that."""

from modeltests.options.keywords import settings_from
from modeltests.options.project_file import with_project_file

__all__ = ["settings_from", "with_project_file"]
