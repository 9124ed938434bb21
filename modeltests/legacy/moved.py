"""The table of what a release offered in one place and now lives in another. `finder` applies it."""

# An entry is a module, or `module:name`, below `modeltests`. The left side is where a release had it.
MOVED = {
    "history.database:URL_VARIABLE": "history.location:URL_VARIABLE",
    "history.findings:accept": "history.acceptance:accept",
    "history.latency:MIN_EFFECT": "results.ratios:MIN_EFFECT",
    "history.latency:Ratio": "results.ratios:Ratio",
    "history.latency:of_rounds": "results.ratios:of_rounds",
    "history.latency:of_timings": "results.noise:of_timings",
    "legacy.csv_files": "reports.csv_files",
    "legacy.csv_import": "history.csv_import",
    "legacy.names": "results.old_names",
    "legacy.paths": "suites.old_paths",
    "legacy.rule_files": "policy.old_rules",
    "reports.changes:TITLES": "reports.findings:TITLES",
    "reports.changes:render_findings": "reports.findings:render_findings",
    "reports.changes:short": "reports.findings:short",
}
