# Qualify a pull request against its base, and post the verdict as a comment. See docs/pipelines.md.
# Copy it to .github/workflows/ in a repository whose requirements.txt chooses the build of ONNX Runtime.
name: qualify

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: qualify-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  qualify:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      SUITE: new/models # the pull request's models run on both builds
      TARGETS: cpu
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false

      - uses: actions/checkout@v4
        with:
          path: new
          lfs: true
          persist-credentials: false

      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.MODELTESTS_REPOSITORY }} # OWNER/NAME of your copy of modeltests
          path: modeltests
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install both builds
        run: |
          for side in base new; do
            python3 -m venv "$RUNNER_TEMP/$side"
            (cd "$side" && "$RUNNER_TEMP/$side/bin/pip" install --quiet -r requirements.txt onnx)
          done

      - name: Qualify
        run: |
          code=0
          modeltests/scripts/modeltests.sh qualify "$SUITE" -e "$TARGETS" -o qualify \
            --base "$RUNNER_TEMP/base/bin/python" --new "$RUNNER_TEMP/new/bin/python" || code=$?
          ((code != 4)) || echo "::error::Undecided: the summary names what could not be checked or timed."
          exit "$code"

      - name: Publish the summary
        if: ${{ !cancelled() }}
        run: |
          mkdir -p qualify
          [[ -f qualify/summary.md ]] || echo "## NO VERDICT: qualify did not finish. See the job's log." >qualify/summary.md
          cat qualify/summary.md >>"$GITHUB_STEP_SUMMARY"

      # A pull request from a fork gets a token that cannot write. It has the job's summary.
      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --edit-last --create-if-none --body-file qualify/summary.md

      - name: Publish the pages
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: qualify
          path: qualify
