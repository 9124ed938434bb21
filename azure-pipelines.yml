# The nightly job: build ONNX Runtime into an image, test the model groups in it, publish, and clean up.
# The agent needs Python 3.11, git, and a Docker engine that its user may use. See docs/pipelines.md.
# Azure reads every value as text, and its schema asks for some numbers and booleans in quotes.
trigger: none
pr: none

schedules:
  - cron: "0 2 * * *"
    displayName: Nightly
    branches:
      include: [main]
    always: "true"

parameters:
  - name: branch
    displayName: ONNX Runtime's branch, tag or commit
    type: string
    default: main
  - name: groups
    displayName: Model groups
    type: object
    default: [onnx-zoo-models, many-models, partner-models]
  - name: targets
    displayName: Targets, with commas
    type: string
    default: cpu,cuda,cuda-fp16,tensorrt,tensorrt-fp16,trt-native,trt-native-fp16
  - name: pool
    displayName: Agent pool
    type: string
    default: onnxruntime-gpu
  - name: pools
    displayName: Pools of different GPUs to fan out over, each of which tests everything
    type: object
    default: []
  - name: shards
    displayName: The shards that each of those pools splits its work into, counted from 1
    type: object
    default: ["1"]
  - name: pushTo
    displayName: Repository to push the image to, for other pools
    type: string
    default: none
  - name: image
    displayName: REPOSITORY@DIGEST from another pool's run, in place of a build
    type: string
    default: none

variables:
  ALLOW_RELEASED_ONNX_OPSET_ONLY: "1"
  ORT_BRANCH: ${{ parameters.branch }}
  TARGETS: ${{ parameters.targets }}
  PUSH_TO: ${{ parameters.pushTo }}
  GIVEN_IMAGE: ${{ parameters.image }}
  BUILD_DIRECTORY: $(Agent.TempDirectory)/modeltests-build
  ARTIFACTS: $(Build.ArtifactStagingDirectory)
  # Set these in the pipeline's settings: MODELTESTS_MANY_MODELS and MODELTESTS_PARTNER_MODELS for those groups,
  # MODELTESTS_DB and the secret DASHBOARD_MYSQL_ORT_PASSWORD for the history (default: SQLite on the agent),
  # the secret HF_TOKEN for Hugging Face, and IMAGE_FLAGS for more flags of scripts/build_image.sh.

jobs:
  - ${{ if gt(length(parameters.pools), 0) }}:
      - template: .azure/fan-out.yml
        parameters:
          builder: ${{ parameters.pool }}
          pools: ${{ parameters.pools }}
          shards: ${{ parameters.shards }}
          groups: ${{ parameters.groups }}

  - job: modeltests
    ${{ if gt(length(parameters.pools), 0) }}:
      condition: succeededOrFailed()
      dependsOn: shards
    timeoutInMinutes: "3000"
    cancelTimeoutInMinutes: "10"
    pool:
      name: ${{ parameters.pool }}
    workspace:
      clean: outputs
    steps:
      - checkout: self
        clean: "true"

      - ${{ if eq(length(parameters.pools), 0) }}:
          - template: .azure/build.yml
            parameters:
              folder: result
              groups: ${{ parameters.groups }}

          - template: .azure/test.yml
            parameters:
              groups: ${{ parameters.groups }}

      - ${{ if gt(length(parameters.pools), 0) }}:
          - bash: rm -rf "$PIPELINE_WORKSPACE/shards"
            displayName: Forget the shards of earlier runs

          - task: DownloadPipelineArtifact@2
            displayName: Fetch the shards
            inputs:
              itemPattern: shard.*/**
              targetPath: $(Pipeline.Workspace)/shards

          - ${{ each group in parameters.groups }}:
              - bash: |
                  IFS=, read -ra pools <<<"$POOLS"
                  folders=()
                  for pool in "${pools[@]}"; do
                    for ((shard = 1; shard <= SHARDS; shard++)); do
                      attempts=("$PIPELINE_WORKSPACE/shards/shard.$pool.$shard".attempt-*)
                      folders+=("$(printf '%s\n' "${attempts[@]}" | sort -V | tail -n 1)/$GROUP")
                    done
                  done
                  scripts/modeltests.sh merge "${folders[@]}" -o "$ARTIFACTS/result/$GROUP"
                  code=$?
                  ((code == 2)) || echo "##vso[task.setvariable variable=MACHINE_WORKS]true"
                  exit "$code"
                displayName: Merge ${{ group }}
                condition: succeededOrFailed()
                env:
                  GROUP: ${{ group }}
                  POOLS: ${{ join(',', parameters.pools) }}
                  SHARDS: ${{ length(parameters.shards) }}

      - bash: |
          set -euo pipefail
          scripts/modeltests.sh post "$ARTIFACTS/result" --commit "$BUILD_SOURCEVERSION" \
            --url "$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECTID/_build/results?buildId=$BUILD_BUILDID"
          echo "##vso[task.setvariable variable=POSTED]true"
          scripts/modeltests.sh dashboard -o "$ARTIFACTS/result/dashboard"
        displayName: Post to the dashboard
        condition: and(succeededOrFailed(), eq(variables['MACHINE_WORKS'], 'true'))
        env:
          DASHBOARD_MYSQL_ORT_PASSWORD: $(DASHBOARD_MYSQL_ORT_PASSWORD)

      - bash: |
          set -euo pipefail
          shopt -s nullglob
          mkdir -p "$ARTIFACTS/result"
          retry=${SYSTEM_JOBATTEMPT#1} # an artifact cannot be replaced
          echo "##vso[task.setvariable variable=ARTIFACT_NAME]result${retry:+-attempt-$SYSTEM_JOBATTEMPT}"
          for summary in "$ARTIFACTS"/result/*/summary.md; do
            echo "##vso[task.addattachment type=Distributedtask.Core.Summary;name=$(basename "${summary%/*}");]$summary"
          done
        displayName: Publish the summaries
        condition: always()

      - task: PublishTestResults@2
        displayName: Publish the test results
        condition: always()
        inputs:
          testResultsFormat: JUnit
          testResultsFiles: result/*/junit.xml
          searchFolder: $(Build.ArtifactStagingDirectory)
          failTaskOnFailedTests: true
          failTaskOnMissingResultsFile: true
          testRunTitle: ONNX Runtime ${{ parameters.branch }} on ${{ parameters.pool }}

      - task: PublishPipelineArtifact@1
        displayName: Publish the results
        condition: always()
        inputs:
          targetPath: $(Build.ArtifactStagingDirectory)/result
          artifact: $(ARTIFACT_NAME)

      - template: .azure/clean.yml

      - bash: |
          scripts/modeltests.sh history --latest-branch
          code=$?
          ((code != 4)) || echo "##vso[task.logissue type=error]The perf gate is undecided. Its log says why."
          exit "$code"
        displayName: Perf gate
        condition: and(succeededOrFailed(), eq(variables['POSTED'], 'true'))
        env:
          DASHBOARD_MYSQL_ORT_PASSWORD: $(DASHBOARD_MYSQL_ORT_PASSWORD)
