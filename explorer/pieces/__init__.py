"""Methods, proxies, orders and metrics. A file in one of the four folders is found by being there.

Pages read these files too, so they import neither the engine nor torch at their top. The engine hands them objects.
"""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
