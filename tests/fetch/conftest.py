from tests.fetch.harness import bench, module_bench  # noqa: F401
