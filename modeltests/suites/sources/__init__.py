"""Read the suites that are more than a folder: a model list, the Model Zoo and the conformance tests."""
