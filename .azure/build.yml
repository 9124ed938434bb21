# The step that gets the image: it checks the machine and builds one, unless one is given. It sets the variable IMAGE.
parameters:
  - name: folder # of the artifacts, where image.txt goes
    type: string
  - name: groups # that this machine will test itself
    type: object
    default: []

steps:
  - bash: |
      set -euo pipefail
      [[ $HF_TOKEN != \$* ]] || unset HF_TOKEN # Azure leaves the macro of a variable that is not set
      mkdir -p "$ARTIFACTS/$FOLDER"
      if [[ $GIVEN_IMAGE != none ]]; then
        echo "$GIVEN_IMAGE" >"$ARTIFACTS/$FOLDER/image.txt"
      elif [[ $PUSH_TO == none && -z $OWN_GROUPS ]]; then
        echo "##vso[task.logissue type=error]Other pools must pull the image. Set the parameter pushTo."
        exit 2
      else
        read -ra flags <<<"${IMAGE_FLAGS:-}"
        IFS=, read -ra groups <<<"$OWN_GROUPS"
        [[ $PUSH_TO == none ]] || flags+=(--push "$PUSH_TO")
        scripts/build_image.sh --branch "$ORT_BRANCH" --image "ort-nightly:$BUILD_BUILDID" "${groups[@]/#/--models=}" \
          --scratch "$BUILD_DIRECTORY" --reference-file "$ARTIFACTS/$FOLDER/image.txt" "${flags[@]}"
      fi
      echo "##vso[task.setvariable variable=IMAGE]$(<"$ARTIFACTS/$FOLDER/image.txt")"
    displayName: Build the image
    env:
      FOLDER: ${{ parameters.folder }}
      OWN_GROUPS: ${{ join(',', parameters.groups) }}
      HF_TOKEN: $(HF_TOKEN)
