# The job of azure-pipelines.yml, for GitHub Actions. Copy it to .github/workflows/. See docs/pipelines.md.
name: modeltests

on:
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
    inputs:
      branch:
        description: ONNX Runtime's branch, tag or commit
        default: main
      groups:
        description: Model groups, with spaces
        default: onnx-zoo-models many-models partner-models
      targets:
        description: Targets, with commas; the image's own if empty
      pool:
        description: The runners' label
        default: gpu
      push-to:
        description: Repository to push the image to, for other runners
      image:
        description: REPOSITORY@DIGEST from another run, in place of a build

permissions:
  contents: read

jobs:
  modeltests:
    runs-on: [self-hosted, "${{ inputs.pool || 'gpu' }}"]
    timeout-minutes: 3000
    env:
      ALLOW_RELEASED_ONNX_OPSET_ONLY: "1"
      ORT_BRANCH: ${{ inputs.branch || 'main' }}
      MODEL_GROUPS: ${{ inputs.groups || 'onnx-zoo-models many-models partner-models' }}
      TARGETS: ${{ inputs.targets }}
      PUSH_TO: ${{ inputs.push-to }}
      GIVEN_IMAGE: ${{ inputs.image }}
      IMAGE_FLAGS: ${{ vars.IMAGE_FLAGS }}
      HF_TOKEN: ${{ secrets.HF_TOKEN }}
      MODELTESTS_DB: ${{ vars.MODELTESTS_DB }}
      MODELTESTS_MANY_MODELS: ${{ vars.MODELTESTS_MANY_MODELS }}
      MODELTESTS_PARTNER_MODELS: ${{ vars.MODELTESTS_PARTNER_MODELS }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4

      - name: Build the image
        run: |
          image=$GIVEN_IMAGE
          if [[ -z $image ]]; then
            read -ra flags <<<"$IMAGE_FLAGS"
            [[ -z $PUSH_TO ]] || flags+=(--push "$PUSH_TO")
            for group in $MODEL_GROUPS; do flags+=(--models "$group"); done
            scripts/build_image.sh --branch "$ORT_BRANCH" --image "ort-nightly:$GITHUB_RUN_ID" \
              --scratch "$RUNNER_TEMP/build" --reference-file Artifact/result/image.txt "${flags[@]}"
            image=$(<Artifact/result/image.txt)
          fi
          echo "IMAGE=$image" >>"$GITHUB_ENV"

      - name: Self-test of the targets
        run: ./run_perf_docker.sh -d "$IMAGE" -e "$TARGETS" --selftest --scratch "$RUNNER_TEMP/build"

      - name: Test the groups
        run: |
          status=0
          for group in $MODEL_GROUPS; do
            ./run_perf_docker.sh -d "$IMAGE" -o "$group" -e "$TARGETS" --scratch "$RUNNER_TEMP/build" || status=$?
          done
          exit "$status"

      - name: Post to the dashboard
        id: post
        if: ${{ !cancelled() }}
        env:
          DASHBOARD_MYSQL_ORT_PASSWORD: ${{ secrets.DASHBOARD_MYSQL_ORT_PASSWORD }}
        run: |
          scripts/modeltests.sh post Artifact/result --commit "$GITHUB_SHA" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          scripts/modeltests.sh dashboard -o Artifact/result/dashboard

      - name: Publish the summaries
        if: always()
        run: |
          shopt -s nullglob
          for summary in Artifact/result/*/summary.md; do
            { echo "# $(basename "${summary%/*}")"; cat "$summary"; } >>"$GITHUB_STEP_SUMMARY"
          done

      - name: Publish the results
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: result${{ github.run_attempt != '1' && format('-attempt-{0}', github.run_attempt) || '' }}
          path: Artifact/result

      - name: Clean the build directory and old images
        if: always()
        run: |
          scripts/modeltests.sh clean --scratch "$RUNNER_TEMP/build" --keep 3 \
            --images "ort-nightly:*" --images "${PUSH_TO}[:@]*" --images "${GIVEN_IMAGE%@*}@*"

      - name: Perf gate
        if: ${{ !cancelled() && steps.post.outcome == 'success' }}
        env:
          DASHBOARD_MYSQL_ORT_PASSWORD: ${{ secrets.DASHBOARD_MYSQL_ORT_PASSWORD }}
        run: |
          code=0
          scripts/modeltests.sh history --latest-branch || code=$?
          ((code != 4)) || echo "::error::The perf gate is undecided. Its log says why."
          exit "$code"
