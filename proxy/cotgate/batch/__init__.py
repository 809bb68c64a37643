"""Files of rows, as people save them. The parsers' libraries are imported on first use."""
