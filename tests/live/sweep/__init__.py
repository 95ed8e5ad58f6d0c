"""Breaks a reference cluster in ways that nobody chose, and scores what nclu says."""
