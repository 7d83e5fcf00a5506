"""Evaluate a tasklet on datapath values, with the meaning that its generated C has."""
