# The jobs that azure-pipelines.yml adds when it is given `pools`: one builds the image, and each pool tests it in shards.
parameters:
  - name: builder
    type: string
  - name: pools
    type: object
  - name: shards
    type: object
  - name: groups
    type: object

jobs:
  - job: image
    timeoutInMinutes: "600"
    pool:
      name: ${{ parameters.builder }}
    workspace:
      clean: outputs
    steps:
      - checkout: self
        clean: "true"

      - bash: |
          set -euo pipefail
          mkdir -p "$ARTIFACTS/plan"
          if [[ $GIVEN_IMAGE != none ]]; then
            echo "$GIVEN_IMAGE" >"$ARTIFACTS/plan/image.txt"
          elif [[ $PUSH_TO == none ]]; then
            echo "##vso[task.logissue type=error]Other pools must pull the image. Set the parameter pushTo."
            exit 2
          else
            read -ra flags <<<"${IMAGE_FLAGS:-}"
            scripts/build_image.sh --branch "$ORT_BRANCH" --image "ort-nightly:$BUILD_BUILDID" --push "$PUSH_TO" \
              --scratch "$BUILD_DIRECTORY" --reference-file "$ARTIFACTS/plan/image.txt" "${flags[@]}"
          fi
        displayName: Build and push the image

      # Fetched once, because every shard must split by the same durations. The first night has none.
      - task: DownloadPipelineArtifact@2
        displayName: Fetch the last durations
        continueOnError: true
        inputs:
          buildType: specific
          project: $(System.TeamProjectId)
          definition: $(System.DefinitionId)
          buildVersionToDownload: latest
          allowPartiallySucceededBuilds: true
          allowFailedBuilds: true
          artifactName: result
          itemPattern: "*/results.json"
          targetPath: $(ARTIFACTS)/plan/durations

      - task: PublishPipelineArtifact@1
        displayName: Publish the plan
        inputs:
          targetPath: $(ARTIFACTS)/plan
          artifact: plan

      - bash: |
          scripts/modeltests.sh clean --scratch "$BUILD_DIRECTORY" --keep 3 \
            --images "ort-nightly:*" --images "${PUSH_TO}[:@]*" && rmdir "$BUILD_DIRECTORY"
        displayName: Clean the build directory and old images
        condition: always()

  - job: shards
    dependsOn: image
    timeoutInMinutes: "3000"
    cancelTimeoutInMinutes: "10"
    strategy:
      matrix:
        ${{ each pool in parameters.pools }}:
          ${{ each shard in parameters.shards }}:
            on_${{ replace(replace(replace(pool, '-', '_'), ' ', '_'), '.', '_') }}_${{ shard }}:
              POOL: ${{ pool }}
              SHARD: ${{ shard }}
              SHARDS: ${{ length(parameters.shards) }}
    pool:
      name: $(POOL)
    workspace:
      clean: all
    steps:
      - checkout: self

      - task: DownloadPipelineArtifact@2
        displayName: Fetch the plan
        inputs:
          artifactName: plan
          targetPath: $(Pipeline.Workspace)/plan

      - bash: |
          set -euo pipefail
          image=$(<"$PIPELINE_WORKSPACE/plan/image.txt")
          ./run_perf_docker.sh -d "$image" -e "$TARGETS" --selftest --scratch "$BUILD_DIRECTORY"
          echo "##vso[task.setvariable variable=IMAGE]$image"
          echo "##vso[task.setvariable variable=MACHINE_WORKS]true"
        displayName: Self-test of the targets

      - ${{ each group in parameters.groups }}:
          - bash: |
              durations=()
              earlier=$PIPELINE_WORKSPACE/plan/durations/$GROUP
              [[ ! -f $earlier/results.json ]] || durations=(--durations "$earlier")
              ./run_perf_docker.sh -d "$IMAGE" -o "$GROUP" -e "$TARGETS" "${durations[@]}" \
                --shard "$SHARD/$SHARDS" \
                -p "$ARTIFACTS" --artifacts "$ARTIFACTS" --scratch "$BUILD_DIRECTORY" ||
                (($? == 5)) # a shard may hold no case, or only skips; the merge judges the whole
            displayName: Test ${{ group }}
            condition: and(succeededOrFailed(), eq(variables['MACHINE_WORKS'], 'true'))
            env:
              GROUP: ${{ group }}

      - task: PublishPipelineArtifact@1
        displayName: Publish the shard
        condition: always()
        inputs:
          targetPath: $(ARTIFACTS)/result
          artifact: shard.$(POOL).$(SHARD).attempt-$(System.JobAttempt)

      - bash: |
          scripts/modeltests.sh clean --scratch "$BUILD_DIRECTORY" --keep 3 \
            --images "${PUSH_TO}[:@]*" --images "${GIVEN_IMAGE%@*}@*" && rmdir "$BUILD_DIRECTORY"
        displayName: Clean the build directory and old images
        condition: always()
