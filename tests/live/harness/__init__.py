"""Throwaway hosts with real agents, and the code that plays scenarios on them."""
