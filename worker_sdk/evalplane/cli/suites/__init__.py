"""Running a suite from the command line, and reporting on it."""
