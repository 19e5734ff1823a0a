"""What every run would import and compile for itself. The process that runs are forked from does it once."""

import gc
import importlib
import pkgutil

from gpucert.report import pages

LIBRARIES = ("xdist.plugin", "allure_pytest.plugin", "gpucert.cli", "gpucert.plugin")
PACKAGES = ("commands", "kube", "parsers", "probes", "report", "workloads")
"""Not `fixtures` or `suites`: pytest must import those itself, to rewrite their asserts."""

for name in LIBRARIES:
    importlib.import_module(name)
for name in PACKAGES:
    package = importlib.import_module(f"gpucert.{name}")
    for module in pkgutil.iter_modules(package.__path__, f"gpucert.{name}."):
        importlib.import_module(module.name)
pages.prepare()
gc.freeze()  # so that no run's collector walks, and thereby copies, all of this
