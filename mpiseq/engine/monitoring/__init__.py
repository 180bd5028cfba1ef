"""What a running job is doing, for its user and for `mpiseq status`."""
