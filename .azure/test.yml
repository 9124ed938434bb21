# The steps that test the image in the variable IMAGE: the self-test, then each group, or a shard of it.
parameters:
  - name: groups
    type: object

steps:
  - bash: |
      set -euo pipefail
      ./run_perf_docker.sh -d "$IMAGE" -e "$TARGETS" --selftest -p "$ARTIFACTS" --scratch "$BUILD_DIRECTORY"
      echo "##vso[task.setvariable variable=MACHINE_WORKS]true"
    displayName: Self-test of the targets

  - ${{ each group in parameters.groups }}:
      - bash: |
          [[ $HF_TOKEN != \$* ]] || unset HF_TOKEN # Azure leaves the macro of a variable that is not set
          job=(./run_perf_docker.sh -d "$IMAGE" -o "$GROUP" -e "$TARGETS")
          job+=(-p "$ARTIFACTS" --artifacts "$ARTIFACTS" --scratch "$BUILD_DIRECTORY")
          [[ -n ${PLAN:-} ]] || exec "${job[@]}"
          [[ ! -f $PLAN/durations/$GROUP/results.json ]] || job+=(--durations "$PLAN/durations/$GROUP")
          # A shard may hold no case, or only skips; the merge judges the whole.
          "${job[@]}" --shard "$SHARD/$SHARDS"
          code=$?
          ((code == 5)) || exit "$code"
        displayName: Test ${{ group }}
        condition: and(succeededOrFailed(), eq(variables['MACHINE_WORKS'], 'true'))
        env:
          GROUP: ${{ group }}
          HF_TOKEN: $(HF_TOKEN)
