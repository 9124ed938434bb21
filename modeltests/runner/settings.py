"""The runner's name for the settings, which are declared in `options.settings`."""

from modeltests.options.settings import DEFAULT_TIMEOUT_S, MIRROR_VARIABLE, RERUN_FOLDER, RERUN_VARIABLE, Settings

__all__ = ["DEFAULT_TIMEOUT_S", "MIRROR_VARIABLE", "RERUN_FOLDER", "RERUN_VARIABLE", "Settings"]
