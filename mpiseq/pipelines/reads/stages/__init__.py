"""The stages that jobs are made of. All ranks enter each one together."""
