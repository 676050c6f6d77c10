"""The site's link to its coordinator. It dials out to one port, and listens on none."""
