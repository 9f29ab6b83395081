"""Remaining life, and what follows from it: verdicts, findings, planning and fleets."""
