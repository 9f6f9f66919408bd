"""What a page or a report says to each question: a claim beside a picture, from exactly the runs given."""
