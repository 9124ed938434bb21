"""`pytest --modeltests SUITE`: one test for each case and target.

pytest loads this module wherever modeltests is installed, so the rest is imported only once the flag is given.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the plugin's flags."""
    add = parser.getgroup("modeltests", "tests of ONNX models").addoption
    add("--modeltests", action="append", metavar="SUITE", help="add a test for each case of this suite on each target")
    add("--modeltests-targets", action="append", metavar="TARGET,...", help="default: as for 'modeltests run'")
    add(
        "--modeltests-set",
        action="append",
        default=[],
        metavar="KEY[=VALUE]",
        help="pass a long flag of 'modeltests run', such as atol=1e-4, fail-weak or no-config",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Register the hooks that collect and run the suites, if any are named."""
    if config.getoption("modeltests"):
        from modeltests.api.pytest_items import Suites

        config.pluginmanager.register(Suites(config), "modeltests-suites")
    elif config.getoption("modeltests_targets") or config.getoption("modeltests_set"):
        raise pytest.UsageError("--modeltests-targets and --modeltests-set need a suite. Name one with --modeltests.")
