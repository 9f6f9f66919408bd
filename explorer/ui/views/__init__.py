"""Each page's tabs or steps. They pick, load and draw, and compute nothing."""
