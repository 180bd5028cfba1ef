"""Whether each sample can be trusted: verdicts on its figures, and on those of the project."""
