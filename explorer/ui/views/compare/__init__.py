"""The tabs of the Compare page, by their names in a link."""

from explorer.ui.panels import audit_panel
from explorer.ui.views.compare import (
    ablation_view,
    crossings_view,
    damage_view,
    download_view,
    matched_view,
    paths_view,
    pictures_view,
    proxies_view,
)

VIEWS = {
    "paths": ("Trajectories", paths_view.show),
    "pictures": ("Pictures", pictures_view.show),
    "equal": ("Equal forgetting", matched_view.show),
    "matched": ("Along the run", crossings_view.show),
    "damage": ("Per-class damage", damage_view.show),
    "cause": ("What did the forgetting?", ablation_view.show),
    "audit": ("Audit", audit_panel.show),
    "proxies": ("Proxies", proxies_view.show),
    "download": ("Download", download_view.show),
}
