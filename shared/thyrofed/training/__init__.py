"""Local training at a site, plain and differentially private."""
