"""The paper's appendix, turned into measurements."""

from explorer.ui import links
from explorer.ui.views import theory

links.views(theory.VIEWS)
