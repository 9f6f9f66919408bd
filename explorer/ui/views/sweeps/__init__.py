"""The tabs of the Sweeps page, by their names in a link."""

from explorer.ui.views.sweeps import experiment_view, find_view, new_view, paper_view

VIEWS = {
    "paper": ("Does the paper hold?", paper_view.show),
    "tables": ("The paper's tables", paper_view.show_tables),
    "experiments": ("Experiments", experiment_view.show),
    "find": ("Find a run", find_view.show),
    "new": ("New sweep", new_view.show),
}
