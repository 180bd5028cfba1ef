"""URLs and object stores."""
