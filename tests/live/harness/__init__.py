"""Throwaway hosts with real agents, and the machinery that plays scenarios on them."""
