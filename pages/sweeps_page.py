"""Many runs at once: the shipped experiments, the paper's tables and claims, and sweeps made here."""

from explorer.ui import links
from explorer.ui.views import sweeps

links.views(sweeps.VIEWS)
