"""The orders. Most colours are Okabe and Ito's, for colour-blind readers."""
