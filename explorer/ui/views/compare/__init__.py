"""The tabs of the Compare page, by their names in a link."""

from explorer.ui.panels import audit_panel
from explorer.ui.views.compare import (
    along_view,
    cause_view,
    damage_view,
    download_view,
    equal_view,
    paths_view,
    pictures_view,
    proxies_view,
)

VIEWS = {
    "paths": ("Trajectories", paths_view.show),
    "pictures": ("Pictures", pictures_view.show),
    "equal": ("Equal forgetting", equal_view.show),
    "matched": ("Along the run", along_view.show),
    "damage": ("Per-class damage", damage_view.show),
    "cause": ("What did the forgetting?", cause_view.show),
    "audit": ("Audit", audit_panel.show),
    "proxies": ("Proxies", proxies_view.show),
    "download": ("Download", download_view.show),
}
