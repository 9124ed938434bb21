"""The names that a release offered in one module, and that now live in another."""

# By the old module, then by the name: the module that has it now. `common.moved` looks them up.
MOVED = {
    "modeltests.history.database": {"URL_VARIABLE": "modeltests.history.location"},
    "modeltests.history.findings": {"accept": "modeltests.history.acceptance"},
    "modeltests.history.latency": {
        **dict.fromkeys(("MIN_EFFECT", "Ratio", "of_rounds"), "modeltests.results.ratios"),
        "of_timings": "modeltests.results.noise",
    },
    "modeltests.reports.changes": dict.fromkeys(("TITLES", "short", "render_findings"), "modeltests.reports.findings"),
}
