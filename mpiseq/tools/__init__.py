"""The biology and the outside programs: data in, data out, and no MPI."""
