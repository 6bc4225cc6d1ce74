"""Sessions, their feedback, and the live trials that they take part in."""
