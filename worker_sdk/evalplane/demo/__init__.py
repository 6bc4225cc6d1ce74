"""What `evalplane demo` runs."""
