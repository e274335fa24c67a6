"""Files in and out, and arrays that are longer than memory."""
