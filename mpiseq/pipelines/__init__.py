"""What each job does. A pipeline reads as its list of stages."""
