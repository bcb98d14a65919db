"""The page's routes, under /studio."""
