"""The old harness's command lines, translated."""

import sys

from modeltests.history import csv_import
from modeltests.policy import old_rules as rule_files
from modeltests.reports import csv_files
from modeltests.results import old_names as names
from modeltests.suites import old_paths as paths

# These live beside the code that uses them. Programs that import them from here keep working.
__all__ = ["csv_files", "csv_import", "names", "paths", "rule_files"]
sys.modules.update({f"{__name__}.{name}": globals()[name] for name in __all__})
