"""Whole slides through OpenSlide. Positions are full-resolution pixels from the scanned area's corner.

Label and macro images carry patients' names. Nothing here asks OpenSlide for them.
"""
