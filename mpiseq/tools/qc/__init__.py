"""Quality-control statistics: counted while the outputs are made, and added up afterwards."""
