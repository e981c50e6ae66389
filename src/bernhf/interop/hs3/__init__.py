"""HS3, the exchange format of ROOT and pyhs3. `export` writes it, and `importer` reads it."""
