"""Each source scores some items for a query, in a time that does not grow with the catalogue."""
