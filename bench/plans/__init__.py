"""Checks the planner of matrix multiply by experiment, since all its plans give the same bits."""
