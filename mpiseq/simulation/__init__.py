"""Simulated diploid samples, with their planted variants."""

from mpiseq.simulation.sample import SimulatedSample, simulate_demo

__all__ = ["SimulatedSample", "simulate_demo"]
