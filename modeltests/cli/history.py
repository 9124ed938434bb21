"""The commands that work on the history: `post`, `history` and `dashboard`."""

import argparse
import sys
from datetime import datetime

from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, NothingShown, UserError
from modeltests.common.files import absolute
from modeltests.common.text import counted, printable
from modeltests.history.dashboard import COMMIT_URL
from modeltests.history.posting import Origin, utc
from modeltests.history.steps import MIN_EFFECT
from modeltests.history.text import render_review
from modeltests.history.workflow import clear, post, review, write_dashboard
from modeltests.options import values


def _moment(text: str) -> datetime:
    try:
        return utc(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a time such as 2026-12-25T10:00:00Z, not '{text}'") from None


@Command(
    arg("results", type=absolute, metavar="RESULT_DIR", help="results, a folder of them for each group, or old CSVs"),
    arg("-c", "--commit", default="", metavar="SHA", help="ONNX Runtime's; if the image names that, the pipeline's"),
    arg("--commit-date", type=_moment, metavar="TIME", help="that commit's, in ISO 8601 (default: the run's start)"),
    arg("--branch", default="", metavar="NAME", help="that commit's branch"),
    arg("-u", "--url", default="", metavar="BUILD_URL", help="link the dashboard's points to this"),
    arg("--tensorrt", default="", metavar="VERSION", help="the version, for CSV files that do not say"),
    arg("--note", action="append", default=[], metavar="KEY=VALUE", help="keep this note with the run"),
    arg("--amend", action="store_true", help="correct the commit, date, branch or URL of results that were posted"),
    shared=["db"],
)
def post_command(arguments: argparse.Namespace) -> int:
    """Add results to the history, and print how many were new."""
    notes = {key: value for key, _, value in (note.partition("=") for note in arguments.note)}
    texts = {name: printable(getattr(arguments, name)) for name in ("commit", "branch", "url", "tensorrt")}
    origin = Origin(commit_date=arguments.commit_date, notes=notes, **texts)
    posted = post(arguments.results, options.settings(arguments).database, origin, amend=arguments.amend)
    for group, run, new in posted:
        print(printable(f"{group}: {counted(len(run.results), 'result')} {'posted' if new else 'already posted'}"))
    if not posted:
        raise NothingShown("there were no results to post.")
    return ExitCode.OK


def _add_selection(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose what `history` and `dashboard` look at."""
    parser.add_argument("--branch", metavar="NAME", help="look only at this branch")
    text = "how far a series may be behind its branch, as with a weekly job (default: 0)"
    parser.add_argument("--stale-after", type=values.amount, default=0.0, metavar="DAYS", help=text)


@Command(
    arg("words", nargs="*", metavar="accept ID", help="clear by id or first slow commit; 'all' slowdowns; all 'stale'"),
    arg("--reason", default="", help="with accept, record this as the reason"),
    _add_selection,
    arg("--latest-branch", action="store_true", help="look only at the branch of the run that was posted last"),
    arg("--json", action="store_true", help="print a list of the findings"),
    shared=["strict", "min-effect", "db"],
    epilog=f"Exits 1 while a series is failing, or a slowdown of --min-effect ({MIN_EFFECT:.0%} by default) is neither "
    "accepted nor over. Exits 4 if a series is unchecked, or undecided and 1.5 times slower, or none can be judged yet "
    "(with --strict, if any is undecided), and 5 if none has a timing.",
)
def history_command(arguments: argparse.Namespace) -> int:
    """Print the changes in speed, or accept some of them."""
    if arguments.words and (arguments.words[0] != "accept" or not arguments.words[1:]):
        raise UserError("write 'history', or 'history accept ID...'.")
    settings = options.settings(arguments)
    least = settings.min_effect or MIN_EFFECT
    found = review(settings.database, least, arguments.branch, arguments.latest_branch, arguments.stale_after)
    if arguments.words:
        shift_groups, concern_groups = clear(settings.database, found, arguments.words[1:], arguments.reason)
        aside = sum(len(group.concerns) for group in concern_groups)
        accepted = f"Accepted {counted(len(shift_groups), 'finding')}"
        print(f"{accepted}, and set aside {aside} series" if aside else accepted)
        return ExitCode.OK
    verdict = found.verdict(strict=settings.strict)
    options.show(arguments, found.shift_groups, render_review(found, verdict))
    if arguments.json:
        print(printable(verdict.line), file=sys.stderr)
    return verdict.exit_code


@Command(
    arg("-o", "--output", required=True, type=absolute, metavar="DIR", help="write the site here"),
    arg("--commit-url", default=COMMIT_URL, metavar="URL", help="link commits to this URL, which holds {commit}"),
    _add_selection,
    shared=["min-effect", "db"],
)
def dashboard_command(arguments: argparse.Namespace) -> int:
    """Write the history as a static site."""
    settings, shown = options.settings(arguments), (arguments.commit_url, arguments.branch, arguments.stale_after)
    models = write_dashboard(settings.database, settings.min_effect or MIN_EFFECT, arguments.output, *shown)
    print(printable(f"Wrote {arguments.output / 'index.html'}, with {counted(models, 'model')}"))
    return ExitCode.OK if models else ExitCode.NOTHING_SHOWN
