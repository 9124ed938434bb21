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

      - template: build.yml
        parameters:
          folder: plan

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
          artifact: plan.attempt-$(System.JobAttempt) # an artifact cannot be replaced

      - template: clean.yml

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
          itemPattern: plan.*/**
          targetPath: $(Pipeline.Workspace)/plans

      - bash: |
          set -euo pipefail
          plan=$(printf '%s\n' "$PIPELINE_WORKSPACE"/plans/plan.attempt-* | sort -V | tail -n 1)
          image=$(<"$plan/image.txt")
          echo "##vso[task.setvariable variable=PLAN]$plan"
          echo "##vso[task.setvariable variable=IMAGE]$image"
        displayName: Read the newest plan

      - template: test.yml
        parameters:
          groups: ${{ parameters.groups }}

      - task: PublishPipelineArtifact@1
        displayName: Publish the shard
        condition: always()
        inputs:
          targetPath: $(ARTIFACTS)/result
          artifact: shard.$(POOL).$(SHARD).attempt-$(System.JobAttempt)

      - template: clean.yml
