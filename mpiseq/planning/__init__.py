"""What a job will need: the model of its time, and sizing."""
