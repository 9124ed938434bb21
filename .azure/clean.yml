# The step that ends each job.
steps:
  - bash: |
      scripts/modeltests.sh clean --scratch "$BUILD_DIRECTORY" --keep 3 \
        --images "ort-nightly:*" --images "${PUSH_TO}[:@]*" --images "${GIVEN_IMAGE%@*}@*" &&
        rmdir "$BUILD_DIRECTORY"
    displayName: Clean the build directory and old images
    condition: always()
