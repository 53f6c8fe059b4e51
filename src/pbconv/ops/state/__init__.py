"""Variables, tables and lists."""
