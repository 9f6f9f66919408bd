"""The paper's appendix, turned into measurements."""

from explorer.ui import links, theorizing

links.views(theorizing.VIEWS)
