"""A module per kind of page. A view asks the API, and hands the answers to a template."""
