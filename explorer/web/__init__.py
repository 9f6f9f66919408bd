"""What the browser gets, in the app and in a report alike: scripts, their data, and markup. It knows no Streamlit."""
