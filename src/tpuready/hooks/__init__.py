"""Code that runs inside the script's processes. It uses the standard library alone."""
