"""Tables to plotly figures, as plain dictionaries: quick to build, and `plotly.graph_objects.Figure` takes them."""
