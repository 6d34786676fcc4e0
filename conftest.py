# Lets bare `pytest` run the suites from a checkout that has not been installed.
pytest_plugins = ["ascendbench.harness.plugin"]
